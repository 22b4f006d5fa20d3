#include "engine/plan/dispatch.h"

#include <bit>

namespace convd {

Dispatch& Dispatch::Define(std::string_view name, int64_t value) {
  parameters.push_back({name, value, Parameter::Kind::kInt, true});
  return *this;
}

Dispatch& Dispatch::Int(std::string_view name, int64_t value) {
  parameters.push_back({name, value, Parameter::Kind::kInt});
  return *this;
}

Dispatch& Dispatch::Float(std::string_view name, float value) {
  parameters.push_back(
      {name, std::bit_cast<int32_t>(value), Parameter::Kind::kFloat});
  return *this;
}

Dispatch& Dispatch::Divisor(std::string_view name, int64_t value) {
  parameters.push_back({name, value, Parameter::Kind::kDivisor});
  return *this;
}

Dispatch& Dispatch::Read(std::string_view name, BufferId buffer, int words) {
  bindings.push_back({name, buffer, words, false});
  return *this;
}

Dispatch& Dispatch::Write(std::string_view name, BufferId buffer, int words) {
  bindings.push_back({name, buffer, words, true});
  return *this;
}

Dispatch& Dispatch::Local(std::string_view name, int64_t count, int words) {
  locals.push_back({name, count, words});
  return *this;
}

Dispatch& Dispatch::LocalUints(std::string_view name, int64_t count) {
  locals.push_back({.name = name, .count = count, .is_uint = true});
  return *this;
}

void Dispatch::Specialize() {
  for (Parameter& parameter : parameters) {
    if (parameter.kind != Parameter::Kind::kFloat) parameter.fixed = true;
    if (parameter.name == kSpecializedFlag) parameter.value = 1;
  }
}

std::string_view Dispatch::name() const {
  return files.back().substr(0, files.back().rfind('.'));
}

int64_t Dispatch::local_bytes() const {
  int64_t bytes = 0;
  for (const LocalArray& array : locals) bytes += array.count * array.words * 4;
  return bytes;
}

std::vector<int32_t> Dispatch::Arguments() const {
  std::vector<int32_t> words = {
      static_cast<int32_t>(backwards ? 1 - first_group - groups : first_group)};
  for (const Parameter& parameter : parameters) {
    if (parameter.fixed) continue;
    words.push_back(static_cast<int32_t>(parameter.value));
    if (parameter.kind == Parameter::Kind::kDivisor) {
      const Reciprocal reciprocal = ReciprocalOf(parameter.value);
      words.push_back(reciprocal.multiplier);
      words.push_back(reciprocal.shift);
    }
  }
  return words;
}

Reciprocal ReciprocalOf(int64_t divisor) {
  const auto d = static_cast<uint64_t>(divisor);
  const int shift = static_cast<int>(std::bit_width(d - 1));
  const uint64_t excess = (uint64_t{1} << shift) - d;
  // A multiplier of 0 lets the compiler reduce a fixed power of two to a shift.
  const uint64_t multiplier = excess == 0 ? 0 : (excess << 32) / d + 1;
  return {static_cast<int32_t>(multiplier), shift};
}

}  // namespace convd
