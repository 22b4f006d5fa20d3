// A layer is one region, once its tensors are dense and in its layout.
#include "engine/regions/lowerings.h"

namespace convd {

LazyTensor Lower(const op::Layer& layer, NodeBuilder& build) {
  auto [problem, desc] = *Resolve(layer, build.operands()[0].desc());
  if (build.channels_last()) problem.layout = Layout::kNhwc;
  const bool turned =
      problem.layout != layer.layout && layer.convolution() != nullptr;
  const auto order = [&](const Shape& shape) {
    return turned ? ChannelsLast(shape.size()) : RowMajor(shape.size());
  };
  LazyTensor& x = build.input(0);
  x = build.Dense(x,
                  order(x.shape));  // Kept, for the other layers that read it.
  std::vector<BufferId> inputs = {x.view().buffer};
  // A residual that widens the output cannot go in the epilogue.
  const bool apart = desc != build.output();
  if (apart) {
    problem.activation = {};
  } else if (build.node().inputs.size() > 1) {
    problem.residual = true;
    const LazyTensor residual =
        Expanded(build.Cast(build.input(1), desc.type), desc.shape);
    inputs.push_back(build.Dense(residual, order(desc.shape)).view().buffer);
  }
  LazyTensor y = build.Allocate(desc, order(desc.shape));
  build.Add(Region{{&build.node()},
                   problem,
                   std::move(inputs),
                   y.view().buffer,
                   layer.algorithm});
  if (!apart) return y;
  return build.Apply(build.Binary(y, op::Function::kAdd, build.input(1)),
                     MapStep::Of(layer.activation));
}

}  // namespace convd
