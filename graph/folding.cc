#include "graph/folding.h"

#include <algorithm>

namespace convd {

bool Folding::IsPossible(const Operator& op, HostInputs inputs) {
  const bool all_numbers = std::ranges::all_of(
      inputs, [](const HostTensor* x) { return x->formulas.empty(); });
  return op->can_evaluate() && (all_numbers || op->evaluates_formulas()) &&
         FormulasOf(op).empty();
}

Folding::Folding(const Operator& op, HostInputs inputs)
    : op_(&op), inputs_(inputs) {
  for (const HostTensor* input : inputs) {
    input_types_.emplace_back(TypeOf(input->desc)).constant = true;
  }
}

absl::StatusOr<Folding> Folding::Of(const Operator& op, HostInputs inputs) {
  Folding folding(op, inputs);
  ASSIGN_OR_RETURN(folding.output_types_, InferOutputs(op, folding.operands()));
  return folding;
}

Operands Folding::operands() const {
  std::vector<const TensorType*> types;
  types.reserve(input_types_.size());
  for (const TensorType& type : input_types_) types.push_back(&type);
  return {(*op_)->name(), std::move(types)};
}

int64_t Folding::output_bytes() const {
  int64_t bytes = 0;
  for (const TensorType& type : output_types_) bytes += type.desc().bytes();
  return bytes;
}

int64_t Folding::output_elements() const {
  int64_t count = 0;
  for (const TensorType& type : output_types_) count += type.desc().elements();
  return count;
}

double Folding::operations() const {
  return (*op_)->Operations(operands(), output_types_[0].desc());
}

std::vector<HostTensor> Folding::Compute() const {
  std::vector<HostTensor> outputs;
  outputs.reserve(output_types_.size());
  for (const TensorType& type : output_types_) {
    outputs.push_back(HostTensor::Zeros(type.desc()));
  }
  if (output_elements() > 0) (*op_)->Evaluate(operands(), inputs_, outputs);
  return outputs;
}

}  // namespace convd
