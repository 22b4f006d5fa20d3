#include "engine/algorithms/norm/norm_kernel.h"

#include "engine/algorithms/parts/layer_kernel.h"

namespace convd {

void AddActivation(Dispatch& dispatch, const Activation& activation) {
  dispatch.files.insert(dispatch.files.end() - 1, "lib/activation.h");
  AddActivationParameters(dispatch, activation);
}

View ParameterOf(NodeBuilder& build, size_t input) {
  const LazyTensor x = build.Cast(build.input(input), DataType::kFloat32);
  View view = build.Dense(x, RowMajor(x.rank())).view();
  view.strides = {TensorDesc{.shape = x.shape}.elements() > 1 ? 1 : 0};
  return view;
}

void AddParameters(Dispatch& dispatch, const View& scale, const View& shift) {
  dispatch.Int("SCALE_STEP", scale.strides[0])
      .Int("SHIFT_STEP", shift.strides[0])
      .Read("scale", scale.buffer)
      .Read("shift", shift.buffer);
}

std::vector<DataType> PossibleTypes(const Node& node) {
  if (const auto& type = node.inputs[0]->type) return {type->element};
  return {DataType::kFloat32, DataType::kFloat16};
}

}  // namespace convd
