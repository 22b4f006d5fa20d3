// Copies several parts of a concatenation in one launch.
#ifndef CONVD_ENGINE_ALGORITHMS_CONCAT_CONCAT_H_
#define CONVD_ENGINE_ALGORITHMS_CONCAT_CONCAT_H_

#include <vector>

#include "engine/algorithms/algorithm.h"
#include "engine/regions/builder.h"
#include "graph/ops/concat.h"

namespace convd {

// It moves runs of 16 bytes, and all its numbers count those.
struct ConcatProblem {
  // `rows` rows of one view go to the same rows of `to`.
  struct Part {
    int64_t offset = 0;  // In its own buffer.
    int64_t pitch = 1;
    int64_t width = 1;
    int64_t column = 0;  // Of `to`.
  };

  std::vector<View> from;  // Only their buffers matter.
  View to;
  std::vector<Part> parts;  // For each of `from`.
  int64_t rows = 1;
  int64_t pitch = 1;  // Of `to`.

  Sample sample() const;
};

Candidates ConcatCandidates(const ConcatProblem& problem,
                            const DeviceInfo& device);

// A part that is in place takes nothing: see engine/regions/placement.h. One
// with pending work, or with rows that are not aligned, takes a map.
LazyTensor Lower(const op::Concat& concat, NodeBuilder& build);

}  // namespace convd

#endif  // CONVD_ENGINE_ALGORITHMS_CONCAT_CONCAT_H_
