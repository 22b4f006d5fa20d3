// The operators that become steps of a map.
#include <cmath>

#include "engine/algorithms/scalar/scalar.h"
#include "engine/regions/lowerings.h"

namespace convd {
namespace {

// Exact, for integers that have no step pending. It takes a pass of its own.
LazyTensor ConvertIntegers(NodeBuilder& build, const LazyTensor& x,
                           const IntegerWork& work) {
  LazyTensor y = build.Allocate(build.output(), x.order());
  build.Write(x, y.view(), work);
  return y;
}

bool IsMapStep(const op::Elementwise& map, DataType output) {
  return MapStep::Has(map.kind) && IsFloat(output);
}

}  // namespace

LazyTensor Lower(const op::Activation& activation, NodeBuilder& build) {
  return build.Apply(build.input(0), MapStep::Of(activation));
}

LazyTensor Lower(const op::Elementwise& map, NodeBuilder& build) {
  std::vector<LazyTensor> x;
  x.reserve(build.node().inputs.size());
  for (size_t i = 0; i < build.node().inputs.size(); ++i)
    x.push_back(build.input(i));
  if (map.axis && x.size() > 1)
    x[1] = build.Reshaped(x[1], ToShape(*map.SecondShape(build.operands())));
  if (!IsMapStep(map, build.output().type))
    return ApplyScalar(build, map.kind, x);
  return x.size() == 1 ? build.Apply(x[0], MapStep::Of(map.kind))
                       : build.Binary(x[0], map.kind, x[1]);
}

std::vector<Workload> KernelsOfElementwise(const Node& node) {
  const std::optional<TensorType>& y = node.output()->type;
  if (IsMapStep(*node.As<op::Elementwise>(),
                y ? y->element : DataType::kFloat32))
    return {};
  return {ScalarProblem()};
}

LazyTensor Lower(const op::Cast& cast, NodeBuilder& build) {
  const LazyTensor& x = build.input(0);
  if (x.type == cast.dtype || !IsInteger(x.type) || !IsInteger(cast.dtype)) {
    return build.Cast(x, cast.dtype);
  }
  return ConvertIntegers(
      build, build.Settled(x),
      {cast.wrap ? IntegerMode::kWrap : IntegerMode::kSaturate});
}

LazyTensor Lower(const op::Range& range, NodeBuilder& build) {
  return Sequence(build, **build.operands().Number(range.start),
                  **build.operands().Number(range.step));
}

LazyTensor Sequence(NodeBuilder& build, double start, double step) {
  const auto& [type, shape] = build.output();
  // The kernel binds a buffer, which it does not read. Every job has this one.
  const LazyTensor indices{
      .shape = shape,
      .sources = {{.buffer = build.values().Add({Role::kCounters, 16}),
                   .type = DataType::kInt64,
                   .strides = DenseStrides(shape, RowMajor(shape.size()))}},
      .counts = true};
  const double far =
      std::abs(start) +
      std::abs(step) * static_cast<double>(build.output().elements());
  if (!IsInteger(type) || start != std::floor(start) ||
      step != std::floor(step) || far > 0x1p54) {
    return build.Cast(build.Apply(indices, MapStep::Linear(step, start)), type);
  }
  return ConvertIntegers(build, indices,
                         {IntegerMode::kSaturate, static_cast<int64_t>(start),
                          static_cast<int64_t>(step)});
}

}  // namespace convd
