// Turns an operator's struct into its OperatorRules. Only list.cc includes it.
#ifndef CONVD_GRAPH_OPS_RULES_H_
#define CONVD_GRAPH_OPS_RULES_H_

#include <algorithm>
#include <utility>

#include "absl/log/check.h"
#include "graph/operator.h"

namespace convd {

template <OperatorStruct T>
class RulesOf final : public OperatorRules {
 public:
  explicit RulesOf(T op) : op_(std::move(op)) {}

  std::string_view type() const override { return T::kType; }
  const void* fields() const override { return &op_; }

  AttributeMap attributes() const override {
    AttributeMap map;
    AttributeCodec codec(map, AttributeCodec::Direction::kWrite);
    T(op_).Attributes(codec);
    return map;
  }

  std::string_view name() const override {
    if constexpr (requires { op_.name(); }) return op_.name();
    return T::kType;
  }

  Arity arity() const override {
    if constexpr (requires { op_.arity(); }) return op_.arity();
    return {};
  }

  absl::Status Validate() const override {
    if constexpr (requires { op_.Validate(); }) return op_.Validate();
    return absl::OkStatus();
  }

  absl::StatusOr<std::vector<TensorType>> Infer(
      const Operands& in) const override {
    ASSIGN_OR_RETURN(auto outputs, op_.Infer(in));
    return std::vector<TensorType>{std::move(outputs)};
  }

  double Operations(const Operands& in,
                    const TensorDesc& output) const override {
    const int64_t read = in.size() > 0 ? in[0].desc().elements() : 0;
    const auto least = static_cast<double>(std::max(read, output.elements()));
    if constexpr (requires { op_.Operations(in, output); }) {
      return std::max(op_.Operations(in, output), least);
    }
    return least;
  }

  Precision precision(const Node& node) const override {
    if constexpr (requires { op_.precision(node); }) return op_.precision(node);
    return {};
  }

  BatchAnswer Batch(const BatchQuery& query) const override {
    if constexpr (HasBatchRule<T>) return op_.Batch(query);
    return std::nullopt;
  }

  std::vector<AxisMap> Maps(const Operands& in) const override {
    if constexpr (requires { op_.Maps(in); }) return op_.Maps(in);
    std::vector<AxisMap> maps;
    for (Formula& formula : FormulasOf(op_)) {
      maps.push_back({.offset = **in.Number(Scalar(std::move(formula)))});
    }
    return maps;
  }

  bool repeats() const override {
    return requires { requires T::kRepeats; };
  }

  bool can_evaluate() const override {
    return requires { &T::Evaluate; };
  }

  bool evaluates_formulas() const override {
    if constexpr (requires { op_.evaluates_formulas(); }) {
      return op_.evaluates_formulas();
    }
    return false;
  }

  void Evaluate(const Operands& in, HostInputs inputs,
                std::span<HostTensor> outputs) const override {
    if constexpr (requires { op_.Evaluate(in, inputs, outputs); }) {
      op_.Evaluate(in, inputs, outputs);
    } else if constexpr (requires { &T::Evaluate; }) {
      op_.Evaluate(in, inputs, outputs[0]);
    }
  }

  bool is_composite() const override { return Composite<T>; }

  absl::StatusOr<Value*> Expand(const Node& node,
                                Inserter& insert) const override {
    if constexpr (Composite<T>) return op_.Expand(node, insert);
    return absl::InternalError("the operator is not composite");
  }

 private:
  const T op_;
};

}  // namespace convd

#endif  // CONVD_GRAPH_OPS_RULES_H_
