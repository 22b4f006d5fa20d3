// Converts comparisons, and the operators on bools and on bits.
#include <limits>

#include "graph/onnx/onnx_node.h"

namespace convd::importer {
namespace {

using enum op::Function;

template <op::Function kKind, bool kSwapped = false>
Tensor OfTwo(OnnxNode& n) {
  if (n.opset < 7) n.Ignore({"broadcast"});  // It only permits what we do.
  return n.g.Binary(kKind, n.In(kSwapped ? 1 : 0), n.In(kSwapped ? 0 : 1));
}

Tensor Not(OnnxNode& n) {
  return n.g.Binary(kXor, n.In(0), n.g.Number(1, DataType::kBool));
}

Tensor BitwiseNot(OnnxNode& n) {
  return n.g.Binary(kBitXor, n.In(0),
                    n.g.Number(Scalar::Integer(-1), n.In(0).type));
}

Tensor BitShift(OnnxNode& n) {
  if (!n.Has("direction")) return n.g.Refuse("direction is missing");
  return n.g.Binary(
      n.Choice("direction", {"LEFT", "RIGHT"}) == 0 ? kShiftLeft : kShiftRight,
      n.In(0), n.In(1));
}

Tensor IsNan(OnnxNode& n) { return n.g.Unary(kIsNan, n.In(0)); }

Tensor IsInf(OnnxNode& n) {
  constexpr double kInfinity = std::numeric_limits<double>::infinity();
  GraphBuilder& g = n.g;
  const bool negative = n.Int("detect_negative", 1) != 0;
  const bool positive = n.Int("detect_positive", 1) != 0;
  const Tensor x = n.In(0);
  if (!negative && !positive)
    return g.Expand(g.Number(0, DataType::kBool), g.ShapeOf(x));
  return g.Binary(
      kEqual, negative && positive ? g.Activate(x, ActivationKind::kAbs) : x,
      g.Number(positive ? kInfinity : -kInfinity));
}

Tensor Where(OnnxNode& n) { return n.g.Where(n.In(0), n.In(1), n.In(2)); }

}  // namespace

std::span<const Converter> LogicConverters() {
  static constexpr Converter kConverters[] = {
      {"And", OfTwo<kAnd>},
      {"BitShift", BitShift},
      {"BitwiseAnd", OfTwo<kBitAnd>},
      {"BitwiseNot", BitwiseNot},
      {"BitwiseOr", OfTwo<kBitOr>},
      {"BitwiseXor", OfTwo<kBitXor>},
      {"Equal", OfTwo<kEqual>},
      {"Greater", OfTwo<kLess, true>},
      {"GreaterOrEqual", OfTwo<kLessOrEqual, true>},
      {"IsInf", IsInf},
      {"IsNaN", IsNan},
      {"Less", OfTwo<kLess>},
      {"LessOrEqual", OfTwo<kLessOrEqual>},
      {"Not", Not},
      {"Or", OfTwo<kOr>},
      {"Where", Where},
      {"Xor", OfTwo<kXor>},
  };
  return kConverters;
}

}  // namespace convd::importer
