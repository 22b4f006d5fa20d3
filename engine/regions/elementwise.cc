// The operators that become steps of a map.
#include <cmath>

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

// The same bits, as another type of their size.
LazyTensor Reinterpreted(NodeBuilder& build, const LazyTensor& x,
                         DataType type) {
  LazyTensor bits = build.Settled(x);
  bits.type = bits.sources[0].type = type;
  return bits;
}

}  // namespace

LazyTensor Lower(const op::Activation& activation, NodeBuilder& build) {
  return build.Apply(build.input(0), MapStep::Of(activation));
}

LazyTensor Lower(const op::Elementwise& map, NodeBuilder& build) {
  if (build.node().inputs.size() == 1)
    return build.Apply(build.input(0), MapStep::Of(map.kind));
  LazyTensor second = build.input(1);
  if (map.axis)
    second =
        build.Reshaped(second, ToShape(*map.SecondShape(build.operands())));
  if (IsFloat(build.output().type))
    return build.Binary(build.input(0), map.kind, second);
  const LazyTensor a = Reinterpreted(build, build.input(0), DataType::kFloat32);
  const LazyTensor b = Reinterpreted(build, second, DataType::kFloat32);
  return Reinterpreted(build,
                       build.Apply(a, MapStep::AddingIntegers(), b,
                                   {DataType::kFloat32, build.output().shape}),
                       DataType::kInt32);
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
  const double start = **build.operands().Number(range.start);
  const double step = **build.operands().Number(range.step);
  // The kernel binds a buffer, which it does not read: the first input's.
  const LazyTensor indices{
      .shape = build.output().shape,
      .sources = {{.type = DataType::kInt64, .strides = {1}}},
      .counts = true};
  const double far =
      std::abs(start) + std::abs(step) * static_cast<double>(indices.shape[0]);
  if (!IsInteger(range.dtype) || start != std::floor(start) ||
      step != std::floor(step) || far > 0x1p62) {
    return build.Cast(build.Apply(indices, MapStep::Linear(step, start)),
                      range.dtype);
  }
  return ConvertIntegers(build, indices,
                         {IntegerMode::kSaturate, static_cast<int64_t>(start),
                          static_cast<int64_t>(step)});
}

}  // namespace convd
