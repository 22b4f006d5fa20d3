#include "graph/operator.h"

#include <algorithm>
#include <cmath>

#include "common/value_limit.h"
#include "graph/ops/constant.h"
#include "graph/ops/convolve.h"
#include "graph/ops/correlate_planes.h"
#include "graph/ops/layer.h"

namespace convd {
namespace {

// Only the convolutions of images compute in float64.
bool MayGiveFloat64(const Operator& op) {
  return op.As<op::Constant>() != nullptr || op.As<op::Convolve>() != nullptr ||
         op.As<op::Filter>() != nullptr ||
         op.As<op::CorrelatePlanes>() != nullptr;
}

absl::Status CheckOutput(const Operator& op, const TensorType& type,
                         bool on_host) {
  TensorDesc least{type.element, ToShape(type.shape, 1)};
  std::ranges::replace(least.shape, 0, 1);
  if (on_host) return ValidateTensor(least, "a constant");
  if (type.element == DataType::kFloat64 && !MayGiveFloat64(op)) {
    return Invalid("output.dtype is float64, which only convolve computes in");
  }
  return ValidateValue(least, "output");
}

// A layer's own rules are for problems that have some work, so a batch of no
// samples is inferred as a batch of one.
absl::StatusOr<std::vector<TensorType>> InferEmptyLayer(const Operator& layer,
                                                        const Operands& in) {
  std::vector<TensorType> types;
  std::vector<const TensorType*> inputs;
  types.reserve(in.size());
  for (size_t input = 0; input < in.size(); ++input) {
    TensorType& type = types.emplace_back(in[input]);
    if (type.rank() > 0 && type.shape[0].Is(0)) type.shape[0] = 1;
    inputs.push_back(&type);
  }
  ASSIGN_OR_RETURN(
      std::vector<TensorType> outputs,
      layer->Infer({layer->name(), inputs, [](int) { return nullptr; }}));
  outputs[0].shape[in[0].rank() <= outputs[0].rank()
                       ? outputs[0].rank() - in[0].rank()
                       : 0] = 0;
  return outputs;
}

}  // namespace

std::vector<Formula> FormulasOf(const Operator& op) {
  std::vector<Formula> formulas;
  for (auto& [name, attribute] : op->attributes()) {
    auto* scalars = std::get_if<Scalars>(&attribute);
    if (scalars == nullptr) continue;
    for (Scalar& scalar : *scalars) {
      if (!scalar.known()) formulas.push_back(std::move(scalar.formula));
    }
  }
  return formulas;
}

absl::Status CheckOperator(const Operator& op, size_t inputs) {
  const Arity arity = op->arity();
  if (std::cmp_less(inputs, arity.least) ||
      std::cmp_greater(inputs, arity.most)) {
    return Invalid(
        "inputs has ", inputs, " names, but ", op->name(), " takes ",
        arity.least,
        arity.most > arity.least ? absl::StrCat(" to ", arity.most) : "");
  }
  return op->Validate();
}

absl::StatusOr<std::vector<TensorType>> InferOutputs(const Operator& op,
                                                     const Operands& in) {
  const bool is_empty_layer =
      op.As<op::Layer>() != nullptr && in[0].rank() > 1 && in[0].shape[0].Is(0);
  ASSIGN_OR_RETURN(std::vector<TensorType> outputs,
                   is_empty_layer ? InferEmptyLayer(op, in) : op->Infer(in));
  for (TensorType& output : outputs) {
    output.constant = in.all_constant();
    for (Dim& size : output.shape) size = size.AsAxis();
    RETURN_IF_ERROR(CheckOutput(op, output, in.on_host()));
  }
  return outputs;
}

absl::Status NeedFinite(std::string_view field, double value) {
  if (std::isfinite(value)) return absl::OkStatus();
  return Invalid(field, " is ", value, ", but must be finite");
}

absl::Status NeedOneForEachAxis(std::string_view fields, size_t axes,
                                std::initializer_list<size_t> lengths) {
  for (const size_t length : lengths) {
    if (length != axes) {
      return Invalid("axes has ", axes, " values, so ", fields,
                     " must have as many, and not ", length);
    }
  }
  return absl::OkStatus();
}

}  // namespace convd
