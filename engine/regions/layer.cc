// A layer is one region, once its tensors are in its layout.
#include <algorithm>
#include <optional>

#include "engine/regions/lowerings.h"
#include "engine/regions/reshapes.h"

namespace convd {
namespace {

// What a layer with this sum gives, from its own integers and its second input.
LazyTensor SumApart(const IntegerSum& sum, const LazyTensor& own,
                    const LazyTensor& residual, NodeBuilder& build) {
  const auto term = [&](const LazyTensor& x, float gain, float shift) {
    return build.Apply(build.Cast(x, DataType::kFloat32),
                       MapStep::Linear(gain, shift));
  };
  LazyTensor y =
      build.Apply(term(own, sum.own_gain, 0), MapStep::Of(op::Function::kAdd),
                  term(residual, sum.residual_gain, sum.shift),
                  {DataType::kFloat32, build.output().shape});
  y = build.Apply(y, MapStep::Of({ActivationKind::kClamp, sum.low, 255}));
  y = build.Apply(y, MapStep::Of(op::Function::kRound));
  return build.Cast(y, own.type);
}

// The layer's result for `x` and any `second` input, which may be unshaped. It
// leaves in `x` what the layer reads, for the other layers that read that
// value.
LazyTensor AddLayer(const op::Layer& layer, NodeBuilder& build, LazyTensor& x,
                    LazyTensor* second) {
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
  const auto shaped = [&](const LazyTensor& tensor, size_t input) {
    const Shape shape = build.operands().shape(input);
    return Shaped(build, tensor, shape,
                  shape.size() == desc.shape.size() ? order(shape)
                                                    : RowMajor(shape.size()));
  };
  x = operand(shaped(x, 0), problem.all_in_channels(), problem.input_margins);
  if (second != nullptr) *second = shaped(*second, 1);
  std::vector<BufferId> inputs = {x.view().buffer};
  const int64_t filters = problem.all_out_channels();
  // A residual that widens the output cannot go in the epilogue.
  const bool apart = desc != build.output();
  Activation activation_apart;
  if (apart && !layer.adds_last()) {
    std::swap(problem.activation, activation_apart);
  } else if (!apart && second != nullptr) {
    problem.residual = true;
    problem.add_after_activation = layer.adds_last();
    problem.integer_sum = layer.integer_sum.value_or(IntegerSum());
    const LazyTensor residual =
        Expanded(build.Cast(*second, desc.type), desc.shape);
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
  if (layer.integer_sum) return SumApart(*layer.integer_sum, y, *second, build);
  return build.Apply(build.Binary(y, op::Function::kAdd, *second),
                     MapStep::Of(activation_apart));
}

// A fully connected layer treats each row by itself. So if its rows are those
// of a transposed tensor, as in PyTorch's MultiheadAttention, it can take them
// in the order in which they lie. That pays where a reshape splits the result's
// rows into the same axes again. Gives an unshaped result, or else nothing.
std::optional<LazyTensor> InOrderOfMemory(const op::Layer& layer,
                                          NodeBuilder& build) {
  const Operands& in = build.operands();
  const Shape& result = build.output().shape;
  const Node* reader = OnlyReaderOf(build.node().output());
  if (in[0].rank() != 2 || result.size() != 2 ||
      build.input(0).shape == in.shape(0) ||
      (in.size() > 1 && in.shape(1) != result) || result[0] != in.shape(0)[0] ||
      reader == nullptr || reader->As<op::Reshape>() == nullptr)
    return std::nullopt;
  const Shape split = ToShape(build.types()[reader->output()].shape);
  if (split.empty() || split.back() != result[1] || std::ranges::min(split) < 1)
    return std::nullopt;
  Shape shape = split;
  shape.back() = in.shape(0)[1];
  const std::optional<LazyTensor> rows = Restrided(build.input(0), shape);
  if (!rows) return std::nullopt;
  const Order order = rows->order();
  if (order.back() != rows->rank() - 1 || !MarginsOf(*rows, order))
    return std::nullopt;
  LazyTensor x = Transposed(*rows, order);
  shape = x.shape;
  shape.back() = result[1];
  std::optional<LazyTensor> second;
  if (in.size() > 1)
    second = Transposed(Shaped(build, build.input(1), split, order), order);
  const LazyTensor y = AddLayer(layer, build, x, second ? &*second : nullptr);
  Order inverse(order.size());
  for (int axis = 0; axis < std::ssize(order); ++axis)
    inverse[order[axis]] = axis;
  return Transposed(build.Reshaped(y, shape), inverse);
}

}  // namespace

LazyTensor Lower(const op::Layer& layer, NodeBuilder& build) {
  if (std::optional<LazyTensor> y = InOrderOfMemory(layer, build))
    return *std::move(y);
  return AddLayer(layer, build, build.input(0),
                  build.operands().size() > 1 ? &build.input(1) : nullptr);
}

}  // namespace convd
