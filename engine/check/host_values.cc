#include "engine/check/host_values.h"

#include "common/numbers.h"

namespace convd {

std::vector<std::byte> Encode(std::span<const double> values, DataType type) {
  std::vector<std::byte> bytes(values.size() * SizeOf(type));
  const std::span data(reinterpret_cast<char*>(bytes.data()), bytes.size());
  for (int64_t i = 0; i < std::ssize(values); ++i) {
    SetNumber(data, type, i, values[i]);
  }
  return bytes;
}

std::vector<double> Decode(std::span<const std::byte> bytes, DataType type) {
  std::vector<double> values(bytes.size() / SizeOf(type));
  const std::string_view data(reinterpret_cast<const char*>(bytes.data()),
                              bytes.size());
  for (int64_t i = 0; i < std::ssize(values); ++i) {
    values[i] = NumberAt(data, type, i);
  }
  return values;
}

}  // namespace convd
