// What the kernels of norms share. Their type and their kind of activation are
// compiled in, since a model fixes them.
#ifndef CONVD_ENGINE_ALGORITHMS_NORM_NORM_KERNEL_H_
#define CONVD_ENGINE_ALGORITHMS_NORM_NORM_KERNEL_H_

#include <vector>

#include "engine/regions/builder.h"

namespace convd {

// Adds lib/activation.h, before the dispatch's last file.
void AddActivation(Dispatch& dispatch, const Activation& activation);

// One of the same kind, whose parameters suit a sample.
inline Activation PlainActivation(const Activation& activation) {
  return {activation.kind, 0.25F, 1.5F};
}

// The scale or the shift of a norm, as float32 that is dense or one number.
View ParameterOf(NodeBuilder& build, size_t input);
// Adds what a kernel needs to read both: SCALE_STEP and SHIFT_STEP are 1 or 0.
void AddParameters(Dispatch& dispatch, const View& scale, const View& shift);

// The types that a node's first input may have: one, if the graph declares it.
std::vector<DataType> PossibleTypes(const Node& node);

}  // namespace convd

#endif  // CONVD_ENGINE_ALGORITHMS_NORM_NORM_KERNEL_H_
