// An operator: what a node does, with its parameters.
//
// Each one is a plain struct in a file of its own under graph/ops, with a line
// in graph/ops/list.cc. The struct's fields are its attributes, and its methods
// are its rules. It must have these:
//
//   kType              Its name in stored graphs, which must never change.
//   Attributes(codec)  Names each field to an AttributeCodec.
//   Infer(in)          The shape rule: the TensorType of its output, or a
//                      vector of them. An error means that no request with such
//                      inputs can run.
//   Batch(query)       The batch rule. There is no default.
//   Evaluate(in, inputs, output)
//                      Fills in a HostTensor, or a span of them, from constant
//                      inputs. An operator that leaves it out is never folded.
//
// OperatorRules says what else it may have, and the defaults. A *composite*
// operator has Expand in place of Batch and Evaluate: a pass replaces it by
// other operators before it is batched or planned.
#ifndef CONVD_GRAPH_OPERATOR_H_
#define CONVD_GRAPH_OPERATOR_H_

#include <concepts>
#include <cstdint>
#include <limits>
#include <memory>
#include <span>
#include <string_view>
#include <vector>

#include "absl/status/statusor.h"
#include "common/invalid.h"
#include "common/status_macros.h"
#include "graph/attributes.h"
#include "graph/batch_rule.h"
#include "graph/host_tensor.h"
#include "graph/operands.h"

namespace convd {

class Inserter;
struct Node;
struct Value;

inline constexpr int kMaxInputs = 1024;  // Of a graph or a node.

struct Arity {
  int least = 1;
  int most = 1;
  int outputs = 1;
};

// What an operator needs when a model computes in float16.
struct Precision {
  // Rounding these could change the result entirely: an epsilon that becomes 0,
  // or two scores that become equal. What feeds them stays in float32.
  std::vector<int> exact_inputs;
  // Its result can pass float16's range for ordinary inputs.
  bool overflows = false;
  // The type of its output does not follow that of its inputs.
  bool sets_type = false;
};

// Output index o of one axis lies at slope * o + offset in the input.
struct AxisMap {
  double slope = 1;
  double offset = 0;

  bool operator==(const AxisMap&) const = default;
};

// The rules of one operator, whatever its struct. Each calls the struct's
// method of the same name, if there is one.
class OperatorRules {
 public:
  virtual ~OperatorRules() = default;

  virtual std::string_view type() const = 0;
  virtual const void* fields() const = 0;
  virtual AttributeMap attributes() const = 0;

  // For people: "max_pool", where the type is "pool". Default: the type.
  virtual std::string_view name() const = 0;
  // Default: one input and one output.
  virtual Arity arity() const = 0;
  // What must hold for every shape. Default: nothing.
  virtual absl::Status Validate() const = 0;
  virtual absl::StatusOr<std::vector<TensorType>> Infer(
      const Operands& in) const = 0;
  // Its arithmetic, for fixed sizes. Default: one for each element of its first
  // input or output, whichever is larger.
  virtual double Operations(const Operands& in,
                            const TensorDesc& output) const = 0;
  // Default: float16 will do.
  virtual Precision precision(const Node& node) const = 0;

  virtual BatchAnswer Batch(const BatchQuery& query) const = 0;
  // What its formulas decide besides the shape of its output, for fixed sizes.
  // Requests are joined only if the batch size does not change it. Default: the
  // value of each formula, as an offset.
  virtual std::vector<AxisMap> Maps(const Operands& in) const = 0;
  // Whether it can give each sample the same copy of an input that has no
  // samples. Default: no.
  virtual bool repeats() const = 0;

  virtual bool can_evaluate() const = 0;
  // Whether Evaluate takes elements that are formulas. Default: no.
  virtual bool evaluates_formulas() const = 0;
  // `outputs` are zeros, of the types that Infer gave.
  virtual void Evaluate(const Operands& in, HostInputs inputs,
                        std::span<HostTensor> outputs) const = 0;

  virtual bool is_composite() const = 0;
  // Adds the nodes that compute the one output of a composite operator.
  virtual absl::StatusOr<Value*> Expand(const Node& node,
                                        Inserter& insert) const = 0;
};

template <typename T>
concept HasBatchRule = requires(const T& op, const BatchQuery& query) {
  { op.Batch(query) } -> std::same_as<BatchAnswer>;
};

template <typename T>
concept Composite = requires(const T& op, const Node& node, Inserter& insert) {
  op.Expand(node, insert);
};

template <typename T>
concept OperatorStruct =
    requires(T& op, AttributeCodec& codec, const Operands& in) {
      std::string_view(T::kType);
      op.Attributes(codec);
      op.Infer(in);
    } && (HasBatchRule<T> || Composite<T>);

// Holds any operator. It is immutable, and cheap to copy.
class Operator {
 public:
  template <OperatorStruct T>
  // NOLINTNEXTLINE(google-explicit-constructor): each struct is an operator.
  Operator(const T& op) : rules_(Wrap(T::kType, &op)) {}

  // UNIMPLEMENTED for a type or an attribute that there is not. It does not
  // call Validate.
  static absl::StatusOr<Operator> FromAttributes(std::string_view type,
                                                 AttributeMap attributes);
  static std::vector<std::string_view> AllTypes();

  // Null if it is another operator.
  template <OperatorStruct T>
  const T* As() const {
    if (rules_->type() != T::kType) return nullptr;
    return static_cast<const T*>(rules_->fields());
  }

  const OperatorRules* operator->() const { return rules_.get(); }

 private:
  using Rules = std::shared_ptr<const OperatorRules>;

  explicit Operator(Rules rules) : rules_(std::move(rules)) {}
  static Rules Wrap(std::string_view type, const void* op);

  Rules rules_;
};

// The formulas among its attributes, which are those that measure values.
std::vector<Formula> FormulasOf(const Operator& op);

// Validate, and that the operator takes so many inputs.
absl::Status CheckOperator(const Operator& op, size_t inputs);

// Infer, and that each output is a tensor which the device or the host can
// hold.
absl::StatusOr<std::vector<TensorType>> InferOutputs(const Operator& op,
                                                     const Operands& in);

// These two are for an operator's Validate.
absl::Status NeedFinite(std::string_view field, double value);
absl::Status NeedOneForEachAxis(std::string_view fields, size_t axes,
                                std::initializer_list<size_t> lengths);

}  // namespace convd

#endif  // CONVD_GRAPH_OPERATOR_H_
