// GraphBuilder's short forms of the operators that converters use most.
#include <algorithm>

#include "graph/onnx/builder.h"
#include "graph/ops/activation.h"
#include "graph/ops/cast.h"
#include "graph/ops/concat.h"
#include "graph/ops/expand.h"
#include "graph/ops/range.h"
#include "graph/ops/reshape.h"
#include "graph/ops/slice.h"
#include "graph/ops/transpose.h"

namespace convd::importer {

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
  const DataType type = a.host && !b.host ? b.type : a.type;
  if (!a.host || !b.host) {
    if (kind == op::Function::kPower && !IsReal(b.type))
      b = Cast(b, DataType::kFloat32);
    if ((!IsReal(a.type) || !IsReal(b.type)) &&
        (kind != op::Function::kAdd || type != DataType::kInt32)) {
      return Fail(absl::UnimplementedError(
          "it computes on integer tensors, which can only be moved and cast"));
    }
  }
  const Tensor result = Apply(op::Elementwise{kind}, {a, b});
  return result.host ? Cast(result, type) : result;
}

Tensor GraphBuilder::Cast(const Tensor& x, DataType type) {
  if (x.type == type) return x;
  if (!x.host && type == DataType::kFloat64) {
    return Fail(absl::UnimplementedError("no device computes in float64"));
  }
  return Apply(op::Cast{type, IsInteger(x.type) && IsInteger(type)}, {x});
}

Tensor GraphBuilder::Reshape(const Tensor& x, const Scalars& shape) {
  return Apply(op::Reshape{shape}, {x});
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
  const Tensor first = inputs[0];
  std::erase_if(inputs,
                [](const Tensor& x) { return x.host && x.host->size() == 0; });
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
