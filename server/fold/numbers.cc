#include "server/fold/numbers.h"

#include <cmath>
#include <cstring>
#include <limits>
#include <type_traits>

namespace convd {
namespace {

// Calls `use` with a zero of the type.
auto WithType(DataType type, auto use) {
  switch (type) {
    case DataType::kFloat32:
      return use(float{});
    case DataType::kFloat16:
      return use(_Float16{});
    case DataType::kInt8:
      return use(int8_t{});
    case DataType::kUint8:
      return use(uint8_t{});
    case DataType::kInt32:
      return use(int32_t{});
    case DataType::kInt16:
      return use(int16_t{});
    case DataType::kUint16:
      return use(uint16_t{});
    case DataType::kUint32:
      return use(uint32_t{});
    case DataType::kInt64:
      return use(int64_t{});
    case DataType::kUint64:
      return use(uint64_t{});
    case DataType::kFloat64:
      break;
  }
  return use(double{});
}

template <typename T>
T Convert(double number) {
  if constexpr (std::is_integral_v<T>) {
    using Limits = std::numeric_limits<T>;
    if (std::isnan(number)) return 0;
    if (number <= static_cast<double>(Limits::min())) return Limits::min();
    if (number >= static_cast<double>(Limits::max())) return Limits::max();
  }
  return static_cast<T>(number);
}

}  // namespace

double NumberAt(std::string_view data, DataType type, int64_t index) {
  return WithType(type, [&](auto value) {
    std::memcpy(&value, &data[index * sizeof value], sizeof value);
    return static_cast<double>(value);
  });
}

void SetNumber(std::string& data, DataType type, int64_t index, double number) {
  WithType(type, [&](auto value) {
    value = Convert<decltype(value)>(number);
    std::memcpy(&data[index * sizeof value], &value, sizeof value);
  });
}

int64_t IntegerAt(std::string_view data, DataType type, int64_t index) {
  return WithType(type, [&](auto value) {
    std::memcpy(&value, &data[index * sizeof value], sizeof value);
    return static_cast<int64_t>(value);
  });
}

void SetInteger(std::string& data, DataType type, int64_t index, int64_t bits) {
  std::memcpy(&data[index * SizeOf(type)], &bits, SizeOf(type));
}

}  // namespace convd
