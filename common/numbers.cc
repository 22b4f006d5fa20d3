#include "common/numbers.h"

#include <cmath>
#include <cstring>
#include <limits>

namespace convd {
namespace {

template <typename T>
T Load(std::string_view data, int64_t index) {
  T value;
  std::memcpy(&value, &data[index * sizeof value], sizeof value);
  return value;
}

template <typename T>
void Store(std::span<char> data, int64_t index, T value) {
  std::memcpy(&data[index * sizeof value], &value, sizeof value);
}

// The bits of the integer of `type` that is nearest to `number` on the side of
// zero.
int64_t Saturated(double number, DataType type) {
  if (std::isnan(number)) return 0;
  const auto [low, high] = RangeOf(type);
  if (number > high) {
    const int spare = 64 - 8 * SizeOf(type) + (IsSigned(type) ? 1 : 0);
    return static_cast<int64_t>(std::numeric_limits<uint64_t>::max() >> spare);
  }
  if (number < 0) return static_cast<int64_t>(std::max(number, low));
  return static_cast<int64_t>(static_cast<uint64_t>(number));
}

}  // namespace

double NumberAt(std::string_view data, DataType type, int64_t index) {
  if (type == DataType::kFloat32) return Load<float>(data, index);
  if (type == DataType::kFloat16) return Load<_Float16>(data, index);
  if (type == DataType::kFloat64) return Load<double>(data, index);
  const int64_t bits = IntegerAt(data, type, index);
  return IsSigned(type) ? static_cast<double>(bits)
                        : static_cast<double>(static_cast<uint64_t>(bits));
}

void SetNumber(std::span<char> data, DataType type, int64_t index,
               double number) {
  if (type == DataType::kFloat32) {
    Store(data, index, static_cast<float>(number));
  } else if (type == DataType::kFloat16) {
    Store(data, index, static_cast<_Float16>(number));
  } else if (type == DataType::kFloat64) {
    Store(data, index, number);
  } else if (type == DataType::kBool) {
    Store(data, index, number != 0);
  } else {
    SetInteger(data, type, index, Saturated(number, type));
  }
}

int64_t IntegerAt(std::string_view data, DataType type, int64_t index) {
  const int bytes = SizeOf(type);
  int64_t bits = 0;
  std::memcpy(&bits, &data[index * bytes], bytes);
  if (type == DataType::kBool) return bits != 0 ? 1 : 0;
  const int spare = IsSigned(type) ? 64 - 8 * bytes : 0;
  return (bits << spare) >> spare;
}

void SetInteger(std::span<char> data, DataType type, int64_t index,
                int64_t bits) {
  if (type == DataType::kBool) bits = bits != 0 ? 1 : 0;
  std::memcpy(&data[index * SizeOf(type)], &bits, SizeOf(type));
}

}  // namespace convd
