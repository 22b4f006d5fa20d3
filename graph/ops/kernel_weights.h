// Turns a caller's kernel into the passes that `filter` takes.
#ifndef CONVD_GRAPH_OPS_KERNEL_WEIGHTS_H_
#define CONVD_GRAPH_OPS_KERNEL_WEIGHTS_H_

#include <vector>

#include "graph/ops/convolve.h"

namespace convd::op {

// Gives [group, taps...] in `type`. A kernel that is not flipped is conjugated.
// With `checks_sums`, it refuses a kernel that cannot interpolate.
absl::StatusOr<HostTensor> LayOutWeights(const HostTensor& kernel,
                                         const KernelPlacement& placed,
                                         bool flips, DataType type,
                                         bool checks_sums);

// Reverses each group's taps.
HostTensor Flipped(const HostTensor& weights);

// A pass for each axis, if every group's weights are an outer product to within
// their rounding, and the passes save enough work. Otherwise none.
std::vector<HostTensor> Separated(const HostTensor& weights);

}  // namespace convd::op

#endif  // CONVD_GRAPH_OPS_KERNEL_WEIGHTS_H_
