// A function of one input, or of two that broadcast as in NumPy.
#ifndef CONVD_GRAPH_OPS_ELEMENTWISE_H_
#define CONVD_GRAPH_OPS_ELEMENTWISE_H_

#include <cmath>
#include <optional>

#include "graph/ops/constant.h"

namespace convd::op {

// Kernels see each as a macro, such as ELEMENTWISE_ADD.
enum class Function : uint8_t {
  kAdd,
  kSubtract,
  kMultiply,
  kDivide,
  kPower,
  kMinimum,
  kMaximum,
  kPrelu,
  kExp,
  kLog,
  kErf,
  kFloor,
  kCeil,
  kRound,
};

struct FunctionTraits {
  Function value;
  std::string_view name;
  int inputs;
  // The host computes it with one of these two. The first takes formulas too.
  std::optional<SizeOperation> on_sizes;
  double (*on_numbers)(double a, double b) = nullptr;
};

inline constexpr auto kFunctions = std::to_array<FunctionTraits>({
    {Function::kAdd, "add", 2, SizeOperation::kAdd},
    {Function::kSubtract, "subtract", 2, SizeOperation::kSubtract},
    {Function::kMultiply, "multiply", 2, SizeOperation::kMultiply},
    {Function::kDivide, "divide", 2, SizeOperation::kDivide},
    {Function::kPower, "power", 2, SizeOperation::kPower},
    {Function::kMinimum, "minimum", 2, SizeOperation::kMinimum},
    {Function::kMaximum, "maximum", 2, SizeOperation::kMaximum},
    {Function::kPrelu,
     "prelu",
     2,
     {},
     [](double a, double b) { return a < 0 ? a * b : a; }},
    {Function::kExp,
     "exp",
     1,
     {},
     [](double a, double) { return std::exp(a); }},
    {Function::kLog,
     "log",
     1,
     {},
     [](double a, double) { return std::log(a); }},
    {Function::kErf,
     "erf",
     1,
     {},
     [](double a, double) { return std::erf(a); }},
    {Function::kFloor, "floor", 1, SizeOperation::kFloor},
    {Function::kCeil, "ceil", 1, SizeOperation::kCeil},
    {Function::kRound,
     "round",
     1,
     {},
     [](double a, double) { return std::nearbyint(a); }},
});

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

  absl::StatusOr<TensorType> Infer(const Operands& in) const {
    TensorType out{DataType::kInt32, in[0].shape};
    if (kind != Function::kAdd || in[0].element != DataType::kInt32 ||
        in[1].element != DataType::kInt32) {
      ASSIGN_OR_RETURN(out.element, in.CommonFloat());
    }
    if (in.size() == 1) return out;
    ASSIGN_OR_RETURN(const SymbolicShape second, SecondShape(in));
    ASSIGN_OR_RETURN(out.shape, Broadcast(out.shape, second));
    return out;
  }

  Precision precision(const Node& node) const {
    if (kind == Function::kLog) return {.exact_inputs = {0}};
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
    if (query.input == 0 || !axis) return query.Broadcasts();
    return query.MovesTo(*ResolveAxis(*axis, query.in[0].rank()) +
                         query.from.axis);
  }

  bool evaluates_formulas() const { return traits().on_sizes.has_value(); }

  void Evaluate(const Operands& in, HostInputs x, HostTensor& y) const {
    const FunctionTraits& function = traits();
    const Shape a_strides = BroadcastStrides(x[0]->shape(), y.rank());
    const Shape b_strides = BroadcastStrides(
        x.size() > 1 ? ToShape(*SecondShape(in)) : Shape{}, y.rank());
    // A formula of integers stays whole by itself, unless it divides.
    const bool whole = !IsReal(y.desc.type) && kind != Function::kDivide;
    ForEachElement(y.shape(), [&](int64_t index, const Shape& place) {
      const Scalar a = x[0]->At(Dot(place, a_strides));
      const Scalar b = x.size() > 1 ? x[1]->At(Dot(place, b_strides)) : 0;
      const Scalar result = function.on_sizes
                                ? Compute(*function.on_sizes, a, b)
                                : function.on_numbers(a.number, b.number);
      y.Set(index, whole ? result : AsType(result, y.desc.type));
    });
  }

 private:
  static bool HasElementBelowOne(const HostTensor& tensor) {
    for (int64_t i = 0; i < tensor.size(); ++i) {
      if (tensor.Number(i) < 1) return true;
    }
    return false;
  }
};

}  // namespace convd::op

#endif  // CONVD_GRAPH_OPS_ELEMENTWISE_H_
