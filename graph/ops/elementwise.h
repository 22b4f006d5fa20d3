// A function of one input, or of several that broadcast as in NumPy. Integers
// are computed exactly, and wrap.
#ifndef CONVD_GRAPH_OPS_ELEMENTWISE_H_
#define CONVD_GRAPH_OPS_ELEMENTWISE_H_

#include <cmath>
#include <optional>

#include "graph/ops/constant.h"
#include "graph/ops/functions.h"

namespace convd::op {

struct Elementwise {
  static constexpr std::string_view kType = "elementwise";

  Function kind = Function::kAdd;
  // Lines up the second input's first axis with this axis of the first input,
  // in place of their last axes.
  std::optional<int64_t> axis;

  void Attributes(AttributeCodec& a) {
    a.Require("kind");
    a("kind", kind, kFunctions);
    a("axis", axis);
  }

  const FunctionTraits& traits() const { return RowOf(kind, kFunctions); }
  std::string_view name() const { return traits().name; }
  Arity arity() const { return {traits().inputs, traits().inputs}; }

  // The second input's shape, with the axes of size 1 that `axis` implies.
  absl::StatusOr<SymbolicShape> SecondShape(const Operands& in) const {
    SymbolicShape shape = in[1].shape;
    if (!axis) return shape;
    ASSIGN_OR_RETURN(const int first, ResolveAxis(*axis, in[0].rank()));
    if (first + in[1].rank() > in[0].rank()) {
      return Invalid("the shape ", ToString(shape), " does not fit in ",
                     ToString(in[0].shape), " from axis ", *axis);
    }
    shape.resize(in[0].rank() - first, 1);
    return shape;
  }

  // The first input that is computed on, and is no condition.
  size_t first_operand() const { return kind == Function::kWhere ? 1 : 0; }

  // The type in which the operands are combined.
  absl::StatusOr<DataType> OperandType(const Operands& in) const {
    const DataType first = in[first_operand()].element;
    if (!IsReal(first)) {
      RETURN_IF_ERROR(CheckExactOperands(in));
      return first;
    }
    if (traits().domain == Domain::kIntegers ||
        traits().domain == Domain::kBools) {
      return Invalid("input.dtype is ", Name(first), ", but ", name(),
                     " takes no float");
    }
    if (kind != Function::kWhere) return in.CommonFloat();
    RETURN_IF_ERROR(in.NeedFloat(2));
    // As in CommonFloat, a constant does not widen data.
    const bool takes_second = in[1].constant == in[2].constant
                                  ? SizeOf(in[2].element) > SizeOf(first)
                                  : in[1].constant;
    return takes_second ? in[2].element : first;
  }

  absl::StatusOr<TensorType> Infer(const Operands& in) const {
    if (kind == Function::kWhere && in[0].element != DataType::kBool) {
      return Invalid("the condition is ", Name(in[0].element),
                     ", but must be bool");
    }
    TensorType out{DataType::kBool, in[0].shape};
    ASSIGN_OR_RETURN(const DataType operands, OperandType(in));
    if (!traits().gives_bool) out.element = operands;
    if (in.size() == 1) return out;
    ASSIGN_OR_RETURN(const SymbolicShape second, SecondShape(in));
    ASSIGN_OR_RETURN(out.shape, Broadcast(out.shape, second));
    if (in.size() == 2) return out;
    ASSIGN_OR_RETURN(out.shape, Broadcast(out.shape, in[2].shape));
    return out;
  }

  Precision precision(const Node& node) const {
    if (traits().gives_bool) return {.sets_type = true};
    // A large angle or dividend loses its phase when it is rounded.
    if (kind == Function::kLog ||
        (kind >= Function::kModulo && kind <= Function::kAtanh &&
         kind != Function::kSign)) {
      return {.exact_inputs = {0}};
    }
    Precision needs{.overflows = kind == Function::kPower ||
                                 kind == Function::kExp ||
                                 (kind == Function::kMultiply &&
                                  node.inputs[0] == node.inputs[1])};
    if (kind != Function::kDivide && kind != Function::kPower) return needs;
    // Dividing by a constant only scales. A power below 1 is a root or a
    // division.
    const auto* second = node.inputs[1]->From<Constant>();
    if (second == nullptr ||
        (kind == Function::kPower && HasElementBelowOne(second->ToHost()))) {
      needs.exact_inputs = {0, 1};
    }
    return needs;
  }

  BatchAnswer Batch(const BatchQuery& query) const {
    if (query.input != 1 || !axis) return query.Broadcasts();
    return query.MovesTo(*ResolveAxis(*axis, query.in[0].rank()) +
                         query.from.axis);
  }

  bool evaluates_formulas() const { return traits().takes_formulas; }
  void Evaluate(const Operands& in, HostInputs x, HostTensor& y) const {
    std::array<Shape, 3> strides;
    for (size_t i = 0; i < x.size(); ++i) {
      strides[i] = BroadcastStrides(
          i == 1 ? ToShape(*SecondShape(in)) : x[i]->shape(), y.rank());
    }
    // A formula of integers stays whole by itself, unless it divides.
    const bool whole = !IsReal(y.desc.type) && kind != Function::kDivide;
    ForEachElement(y.shape(), [&](int64_t index, const Shape& place) {
      const auto operand = [&](size_t i) {
        return i < x.size() ? x[i]->At(Dot(place, strides[i])) : Scalar();
      };
      Scalar result = ValueOf(kind, operand(0), operand(1), operand(2));
      y.Set(index, whole || result.known() ? std::move(result)
                                           : AsType(result, y.desc.type));
    });
  }

 private:
  // For a first operand that is an integer or a bool.
  absl::Status CheckExactOperands(const Operands& in) const {
    if (in.on_host()) return absl::OkStatus();
    const DataType type = in[first_operand()].element;
    const Domain domain = traits().domain;
    const bool taken =
        type == DataType::kBool
            ? domain == Domain::kBools
            : domain == Domain::kNumbers || domain == Domain::kIntegers;
    if (domain == Domain::kFloats) return in.NeedFloat(0);
    if (!taken && domain != Domain::kAny) {
      return Invalid("input.dtype is ", Name(type), ", which ", name(),
                     " does not take");
    }
    for (size_t i = first_operand(); i < in.size(); ++i) {
      if (in[i].element != type) {
        return Invalid("input.dtype is ", Name(type), " and ",
                       Name(in[i].element), ", but ", name(),
                       " takes floats, or integers of one type");
      }
      // The stored integers are not the numbers that they stand for.
      if (in[i].quantization) RETURN_IF_ERROR(in.NeedFloat(i));
    }
    return absl::OkStatus();
  }
  static bool HasElementBelowOne(const HostTensor& tensor) {
    for (int64_t i = 0; i < tensor.size(); ++i) {
      if (tensor.Number(i) < 1) return true;
    }
    return false;
  }
};

}  // namespace convd::op

#endif  // CONVD_GRAPH_OPS_ELEMENTWISE_H_
