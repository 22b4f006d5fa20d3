// Sorts one short row of bools downwards, by counting. That is how NonZero and
// non-maximum suppression find the indices of a mask.
#ifndef CONVD_ENGINE_ALGORITHMS_SORT_PARTITION_H_
#define CONVD_ENGINE_ALGORITHMS_SORT_PARTITION_H_

#include <vector>

#include "engine/algorithms/algorithm.h"
#include "engine/algorithms/workload.h"

namespace convd {

struct PartitionProblem {
  // Its work grows with the square of the length.
  static constexpr int64_t kLongest = 1 << 17;

  std::vector<View> from;  // Dense, as is `to`, which is int64.
  View to;
  int64_t length = 1;
  int64_t count = 1;  // How many of the first indices are wanted.

  Sample sample() const;
};

Candidates PartitionCandidates(const PartitionProblem& problem,
                               const DeviceInfo& device);

}  // namespace convd

#endif  // CONVD_ENGINE_ALGORITHMS_SORT_PARTITION_H_
