// Small patterns from which passes recognise larger ones. Each takes null, and
// then finds nothing.
#ifndef CONVD_GRAPH_PASSES_PATTERNS_H_
#define CONVD_GRAPH_PASSES_PATTERNS_H_

#include <array>
#include <optional>

#include "graph/graph.h"
#include "graph/ops/elementwise.h"

namespace convd::pass {

template <OperatorStruct... Ts>
bool IsOneOf(const Node& node) {
  return ((node.As<Ts>() != nullptr) || ...);
}

// The input of the T that gives `value`.
template <OperatorStruct T>
Value* InputOf(const Value* value) {
  return value != nullptr && value->From<T>() != nullptr
             ? value->producer->inputs[0]
             : nullptr;
}

// The inputs of the function that gives `value`, with NumPy's broadcasting.
// Both are null if there is none, and the second if it has one input.
std::array<Value*, 2> OperandsOf(const Value* value, op::Function function);

// value = x * scale + shift, by numbers that do not change the shape of x.
struct Line {
  Value* x = nullptr;
  double scale = 1;
  double shift = 0;
};
// Goes back through as many such steps as there are, which may be none. It
// needs the values' types, and stops early at `start`.
Line LineOf(Value* value, const Value* start = nullptr);

// Whether both types are known, and are equal in every request.
bool SameType(const Value* a, const Value* b);

// Whether `x` is `wanted`, but for the rounding of a float16 constant.
inline bool IsAbout(double x, double wanted) {
  return std::abs(x - wanted) <= 5e-4 * std::abs(wanted);
}

}  // namespace convd::pass

#endif  // CONVD_GRAPH_PASSES_PATTERNS_H_
