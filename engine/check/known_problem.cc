#include "engine/check/known_problem.h"

#include <algorithm>
#include <cmath>

#include "absl/strings/str_cat.h"
#include "engine/check/host_values.h"

namespace convd {
namespace {

// A prime, so that no stride of a tensor is likely to be a multiple of it.
constexpr int64_t kMaxPeriod = 131'071;

}  // namespace

KnownTensor::KnownTensor(DataType type, int64_t count,
                         std::span<const double> period)
    : total_bytes_(count * SizeOf(type)),
      bytes_(Encode(period, type)),
      values_(Decode(bytes_, type)) {}

KnownTensor KnownTensor::Uniform(DataType type, int64_t count, double low,
                                 double high, Random& random) {
  std::uniform_real_distribution<double> uniform(low, high);
  std::vector<double> period(std::min(count, kMaxPeriod));
  for (double& value : period) {
    value = IsReal(type) ? uniform(random) : std::round(uniform(random));
  }
  return {type, count, period};
}

std::vector<std::span<const std::byte>> KnownTensor::Pieces() const {
  std::vector<std::span<const std::byte>> pieces;
  for (size_t at = 0; at < total_bytes_; at += bytes_.size()) {
    pieces.emplace_back(bytes_.data(),
                        std::min(bytes_.size(), total_bytes_ - at));
  }
  return pieces;
}

absl::Status ExpectNear(int64_t index, double actual, double expected,
                        double allowed) {
  if (std::abs(actual - expected) <= allowed ||
      (std::isnan(actual) && std::isnan(expected))) {
    return absl::OkStatus();
  }
  return absl::DataLossError(absl::StrCat("output ", index, " is ", actual,
                                          " and should be ", expected));
}

}  // namespace convd
