// A plan with made-up inputs, and a test of the output that it should give.
#ifndef CONVD_ENGINE_CHECK_KNOWN_PROBLEM_H_
#define CONVD_ENGINE_CHECK_KNOWN_PROBLEM_H_

#include <cstddef>
#include <cstdint>
#include <functional>
#include <memory>
#include <random>
#include <span>
#include <vector>

#include "absl/status/status.h"
#include "common/tensor.h"
#include "engine/plan/plan.h"

namespace convd {

// Each check draws new data, since a pooled buffer may still hold the right
// answer to the last one.
using Random = std::mt19937_64;

// Made-up values. A large tensor repeats a short period of them, so that it
// costs the host little time and memory.
class KnownTensor {
 public:
  KnownTensor() = default;
  // `period` is rounded to `type`, and repeated to give `count` elements.
  KnownTensor(DataType type, int64_t count, std::span<const double> period);
  static KnownTensor Uniform(DataType type, int64_t count, double low,
                             double high, Random& random);

  // An empty tensor reads as zeros, and one of a single value as that value.
  double operator[](size_t index) const {
    if (index < values_.size()) return values_[index];
    return values_.empty() ? 0 : values_[index % values_.size()];
  }
  // Joined, they are its bytes. They last as long as the tensor.
  std::vector<std::span<const std::byte>> Pieces() const;

 private:
  size_t total_bytes_ = 0;
  std::vector<std::byte> bytes_;
  std::vector<double> values_;
};

struct KnownProblem {
  Plan plan;  // It has no preparations.
  std::vector<std::shared_ptr<const KnownTensor>> inputs;
  // Takes the plan's outputs. DATA_LOSS says what is wrong with them.
  std::function<absl::Status(std::span<const std::vector<std::byte>>)> judge;
};

// DATA_LOSS unless `actual`, the output at `index`, is within `allowed`.
absl::Status ExpectNear(int64_t index, double actual, double expected,
                        double allowed);

}  // namespace convd

#endif  // CONVD_ENGINE_CHECK_KNOWN_PROBLEM_H_
