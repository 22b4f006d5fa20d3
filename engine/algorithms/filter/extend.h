// Gathers an image into dense planes of the type to compute in, and surrounds
// them with its boundary.
#ifndef CONVD_ENGINE_ALGORITHMS_FILTER_EXTEND_H_
#define CONVD_ENGINE_ALGORITHMS_FILTER_EXTEND_H_

#include <array>
#include <vector>

#include "engine/algorithms/algorithm.h"
#include "engine/algorithms/workload.h"
#include "graph/ops/filter.h"

namespace convd {

struct ExtendProblem {
  // The image, with strides along `stack`, its parts, and the three of `size`.
  std::vector<View> from;
  View to;  // [stack][parts][padded]
  Shape stack;
  int parts = 1;
  Dims size = kOnes;
  Dims before = {};
  Dims padded = kOnes;
  op::Boundary boundary = op::Boundary::kConstant;
  std::array<double, 2> fill = {};  // For each part.
  // The first part has 0 in place of NaN. The second has 0 there, and else 1.
  bool marks = false;

  Sample sample() const;
};

Candidates ExtendCandidates(const ExtendProblem& problem,
                            const DeviceInfo& device);

}  // namespace convd

#endif  // CONVD_ENGINE_ALGORITHMS_FILTER_EXTEND_H_
