// GraphBuilder's short forms of the operators that converters use most.
#include <algorithm>

#include "graph/onnx/builder.h"
#include "graph/ops/activation.h"
#include "graph/ops/arg_sort.h"
#include "graph/ops/cast.h"
#include "graph/ops/concat.h"
#include "graph/ops/expand.h"
#include "graph/ops/gather.h"
#include "graph/ops/range.h"
#include "graph/ops/reshape.h"
#include "graph/ops/slice.h"
#include "graph/ops/transpose.h"

namespace convd::importer {

Scalar AtLeastZero(const Scalar& x) {
  return Compute(SizeOperation::kMaximum, x, 0);
}

Scalar Product(std::span<const Scalar> factors) {
  Scalar product = 1;
  for (const Scalar& factor : factors) product = product * factor;
  return product;
}

Tensor GraphBuilder::Activate(const Tensor& x, ActivationKind kind,
                              const std::vector<float>& parameters) {
  if (!IsReal(x.type) && !(x.host && x.host->formulas.empty())) {
    return Fail(absl::UnimplementedError(absl::StrCat(
        "its input is ", convd::Name(x.type), ", but must be a float")));
  }
  const ActivationTraits& usual = RowOf(kind, kActivations);
  return Apply(
      op::Activation{
          {kind, parameters.empty() ? usual.default_alpha : parameters[0],
           parameters.size() < 2 ? usual.default_beta : parameters[1]}},
      {x});
}

Tensor GraphBuilder::Unary(op::Function kind, const Tensor& x) {
  return Apply(op::Elementwise{kind}, {x});
}

Tensor GraphBuilder::Binary(op::Function kind, const Tensor& a, Tensor b) {
  if (kind == op::Function::kPower && !(a.host && b.host)) {
    if (!IsReal(a.type) && IsReal(b.type))
      return Cast(Binary(kind, Cast(a, DataType::kFloat32), b), a.type);
    if (!IsReal(b.type))
      b = Cast(b, IsReal(a.type) ? DataType::kFloat32 : a.type);
  } else if (kind != op::Function::kPower && !IsReal(a.type) &&
             IsReal(b.type) && b.host) {
    b = Cast(b, a.type);  // A converter's own Number.
  }
  const Tensor result = Apply(op::Elementwise{kind}, {a, b});
  return result.host && IsReal(result.type) ? Cast(result, a.type) : result;
}

Tensor GraphBuilder::Where(const Tensor& condition, const Tensor& a,
                           const Tensor& b) {
  // As a formula it multiplies by the condition, which an infinity would spoil.
  const bool stays = condition.is_constant() || !IsReal(a.type);
  return Apply(op::Elementwise{op::Function::kWhere},
               {stays ? condition : Uploaded(condition), a, b});
}

Tensor GraphBuilder::Reduce(op::Reduction::Kind kind, const Tensor& x,
                            const Shape& axes, bool keep_axes) {
  return Apply(op::Reduction{kind, axes, keep_axes}, {x});
}

Tensor GraphBuilder::Gather(const Tensor& x, const Tensor& indices,
                            int64_t axis, op::IndexForm form) {
  return Apply(op::Gather{form, axis}, {x, indices});
}

Tensor GraphBuilder::IndicesOfTrue(const Tensor& mask, const Scalar& most) {
  const Tensor count =
      Reduce(op::Reduction::Kind::kSum, Cast(mask, DataType::kInt64), {});
  return Apply(op::ArgSort{0, true, {ReadSize(count, 0, most)}}, {mask});
}

Tensor GraphBuilder::Unsqueeze(const Tensor& x, int axis) {
  Scalars shape = ShapeOf(x);
  shape.insert(shape.begin() + Axis(axis, x.rank + 1), 1);
  return Reshape(x, shape);
}

Tensor GraphBuilder::Without(const Tensor& x, const std::vector<int>& axes) {
  Scalars shape;
  for (int axis = 0; axis < x.rank; ++axis) {
    if (std::ranges::count(axes, axis) == 0) shape.push_back(SizeOf(x, axis));
  }
  return Reshape(x, shape);
}

Tensor GraphBuilder::Cast(const Tensor& x, DataType type) {
  if (x.type == type) return x;
  if (!x.host && type == DataType::kFloat64) {
    return Fail(absl::UnimplementedError(
        "no device computes in float64; export that step in float32"));
  }
  return Apply(op::Cast{type, IsInteger(x.type) && IsInteger(type)}, {x});
}

Tensor GraphBuilder::Reshape(const Tensor& x, const Scalars& shape) {
  // The 0 in the whole shape of a tensor that is always empty is a size.
  const auto has = [](const Scalars& sizes, double size) {
    return std::ranges::any_of(
        sizes, [&](const Scalar& other) { return other.Is(size); });
  };
  return Apply(op::Reshape{shape, has(ShapeOf(x), 0) && !has(shape, -1)}, {x});
}

Tensor GraphBuilder::Along(const Tensor& x, int axis, int rank) {
  if (x.rank == 0 || axis + x.rank >= rank) return x;
  Scalars shape = ShapeOf(x);
  shape.resize(rank - axis, 1);
  return Reshape(x, shape);
}

Tensor GraphBuilder::Transpose(const Tensor& x, const Shape& axes) {
  return Apply(op::Transpose{axes}, {x});
}

Tensor GraphBuilder::Slice(const Tensor& x, int axis, const Scalar& start,
                           const Scalar& end, int64_t step) {
  return Apply(op::Slice{{axis}, {start}, {end}, {step}}, {x});
}

Tensor GraphBuilder::Concat(std::vector<Tensor> inputs, int64_t axis) {
  if (inputs.empty()) return Refuse("there is nothing to join");
  // Exporters join empty vectors with tensors of any rank.
  const Tensor first = inputs[0];
  std::erase_if(inputs, [](const Tensor& x) {
    return x.host && x.host->shape() == Shape{0};
  });
  if (inputs.size() <= 1) return inputs.empty() ? first : inputs[0];
  return Apply(op::Concat{Axis(axis, inputs[0].rank)}, inputs);
}

Tensor GraphBuilder::Expand(const Tensor& x, const Scalars& shape) {
  return Apply(op::Expand{shape}, {x});
}

Tensor GraphBuilder::Range(DataType type, const Scalar& start,
                           const Scalar& step, const Scalar& count) {
  return Apply(op::Range{type == DataType::kFloat64 ? DataType::kFloat32 : type,
                         start, step, count},
               {});
}

}  // namespace convd::importer
