// Transposes each matrix of a stack, however large. That converts fully
// connected weights between the two flattens.
#ifndef CONVD_ENGINE_ALGORITHMS_PERMUTE_PERMUTE_H_
#define CONVD_ENGINE_ALGORITHMS_PERMUTE_PERMUTE_H_

#include <vector>

#include "engine/algorithms/algorithm.h"
#include "engine/algorithms/workload.h"

namespace convd {

struct PermuteProblem {
  // Of a dense tensor: [matrices][rows][columns].
  static PermuteProblem Of(const TensorDesc& stack) {
    return {{DenseView(stack)}, DenseView(stack), stack};
  }

  std::vector<View> from;
  View to;
  TensorDesc stack;

  Sample sample() const;
};

Candidates PermuteCandidates(const PermuteProblem& problem,
                             const DeviceInfo& device);

}  // namespace convd

#endif  // CONVD_ENGINE_ALGORITHMS_PERMUTE_PERMUTE_H_
