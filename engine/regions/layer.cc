// A layer is one region, once its tensors are in its layout.
#include "engine/regions/lowerings.h"

namespace convd {
namespace {

// What a layer with this sum gives, from its own integers and its second input.
LazyTensor SumApart(const IntegerSum& sum, const LazyTensor& own,
                    NodeBuilder& build) {
  const auto term = [&](const LazyTensor& x, float gain, float shift) {
    return build.Apply(build.Cast(x, DataType::kFloat32),
                       MapStep::Linear(gain, shift));
  };
  LazyTensor y =
      build.Apply(term(own, sum.own_gain, 0), MapStep::Of(op::Function::kAdd),
                  term(build.input(1), sum.residual_gain, sum.shift),
                  {DataType::kFloat32, build.output().shape});
  y = build.Apply(y, MapStep::Of({ActivationKind::kClamp, sum.low, 255}));
  y = build.Apply(y, MapStep::Of(op::Function::kRound));
  return build.Cast(y, own.type);
}

}  // namespace

LazyTensor Lower(const op::Layer& layer, NodeBuilder& build) {
  auto [problem, desc] = *Resolve(layer, build.operands()[0].desc());
  if (build.channels_last()) problem.layout = Layout::kNhwc;
  const bool turned =
      problem.layout != layer.layout && layer.convolution() != nullptr;
  const auto order = [&](const Shape& shape) {
    return turned ? ChannelsLast(shape.size()) : RowMajor(shape.size());
  };
  // A layer takes margins beside its own channels, where those come last.
  const auto last = [&](const Shape& shape, int64_t channels) {
    return problem.layout == Layout::kNhwc &&
           shape[order(shape).back()] == channels;
  };
  const auto operand = [&](const LazyTensor& tensor, int64_t channels,
                           Margins& margins) {
    const Order own = order(tensor.shape);
    LazyTensor x = last(tensor.shape, channels) ? build.InRows(tensor, own)
                                                : build.Dense(tensor, own);
    margins = *MarginsOf(x, own);
    return x;
  };
  LazyTensor& x = build.input(0);  // Kept, for the other layers that read it.
  x = operand(x, problem.all_in_channels(), problem.input_margins);
  std::vector<BufferId> inputs = {x.view().buffer};
  const int64_t filters = problem.all_out_channels();
  // A residual that widens the output cannot go in the epilogue.
  const bool apart = desc != build.output();
  Activation activation_apart;
  if (apart && !layer.adds_last()) {
    std::swap(problem.activation, activation_apart);
  } else if (!apart && build.node().inputs.size() > 1) {
    problem.residual = true;
    problem.add_after_activation = layer.adds_last();
    problem.integer_sum = layer.integer_sum.value_or(IntegerSum());
    const LazyTensor residual =
        Expanded(build.Cast(build.input(1), desc.type), desc.shape);
    inputs.push_back(
        operand(residual, filters, problem.residual_margins).view().buffer);
  }
  LazyTensor y = !apart && last(desc.shape, filters)
                     ? build.Result(order(desc.shape))
                     : build.Allocate(desc, order(desc.shape));
  problem.output_margins = *MarginsOf(y, order(desc.shape));
  build.Add(Region{{&build.node()},
                   problem,
                   std::move(inputs),
                   y.view().buffer,
                   layer.algorithm});
  if (!apart) return y;
  if (layer.integer_sum) return SumApart(*layer.integer_sum, y, build);
  return build.Apply(build.Binary(y, op::Function::kAdd, build.input(1)),
                     MapStep::Of(activation_apart));
}

}  // namespace convd
