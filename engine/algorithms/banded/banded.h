// Multiplies one axis of each sample by a band matrix of its own.
#ifndef CONVD_ENGINE_ALGORITHMS_BANDED_BANDED_H_
#define CONVD_ENGINE_ALGORITHMS_BANDED_BANDED_H_

#include <vector>

#include "engine/algorithms/algorithm.h"
#include "engine/regions/builder.h"
#include "graph/ops/mat_mul.h"

namespace convd {

// All its views are dense and row-major.
struct BandedProblem {
  // [samples][outer][in_size][inner], and [samples][out_size][1 + taps].
  std::vector<View> from;
  View to;  // [samples][outer][out_size][inner].
  int64_t samples = 1;
  int64_t outer = 1;
  int64_t inner = 1;
  int64_t in_size = 1;
  int64_t out_size = 1;
  int64_t taps = 1;

  Sample sample() const;
  Shape extents() const { return {samples, outer, inner}; }
  void Cut(const std::vector<Range>& box, Piece& piece);
};

Candidates BandedCandidates(const BandedProblem& problem,
                            const DeviceInfo& device);

LazyTensor Lower(const op::BandedMatMul& product, NodeBuilder& build);

}  // namespace convd

#endif  // CONVD_ENGINE_ALGORITHMS_BANDED_BANDED_H_
