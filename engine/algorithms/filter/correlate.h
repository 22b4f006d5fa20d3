// Sums the windows of dense planes, where a layer will not do: in float64, in
// int64, and in float32 for a problem too small to repay a layer's compile.
#ifndef CONVD_ENGINE_ALGORITHMS_FILTER_CORRELATE_H_
#define CONVD_ENGINE_ALGORITHMS_FILTER_CORRELATE_H_

#include <optional>
#include <vector>

#include "engine/algorithms/algorithm.h"
#include "engine/algorithms/workload.h"
#include "graph/ops/filter.h"

namespace convd {

struct CorrelateProblem {
  // As op::CorrelatePlanes takes them, dense and of the result's type.
  std::vector<View> from;
  View to;
  Problem sizes;  // With one channel in a group, and no padding.
  op::ConvolveMethod method = op::ConvolveMethod::kAuto;
  // In a sample: the problem whose tiles it must offer.
  std::optional<Problem> original;

  Sample sample() const;
};

// Whether a transform or a layer could save more than a moment.
bool IsLarge(const Problem& sizes);

Candidates CorrelateCandidates(const CorrelateProblem& problem,
                               const DeviceInfo& device);

}  // namespace convd

#endif  // CONVD_ENGINE_ALGORITHMS_FILTER_CORRELATE_H_
