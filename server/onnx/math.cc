// Converts arithmetic, activations, normalizations and reductions.
#include <cmath>
#include <limits>
#include <numbers>
#include <utility>

#include "server/onnx/node.h"

namespace convd::importer {
namespace {

using enum v1::ActivationKind;
using enum v1::ElementwiseKind;
using enum v1::ReductionKind;

constexpr auto kAdd = ELEMENTWISE_KIND_ADD;
constexpr auto kSubtract = ELEMENTWISE_KIND_SUBTRACT;
constexpr auto kMultiply = ELEMENTWISE_KIND_MULTIPLY;
constexpr auto kDivide = ELEMENTWISE_KIND_DIVIDE;
constexpr auto kMinimum = ELEMENTWISE_KIND_MINIMUM;
constexpr auto kMaximum = ELEMENTWISE_KIND_MAXIMUM;
constexpr float kInfinity = std::numeric_limits<float>::infinity();

float Float(const Node& n, std::string_view name, double otherwise) {
  return static_cast<float>(n.Real(name, otherwise));
}

Value Linear(Writer& w, const Value& x, float scale, float shift = 0) {
  return w.Activate(x, ACTIVATION_KIND_LINEAR, {scale, shift});
}

Value Widened(Writer& w, const Value& x) {
  return w.Cast(x, DataType::kFloat32);
}

template <v1::ElementwiseKind kKind>
Value Unary(Node& n) {
  return n.w.Unary(kKind, n.In(0));
}

template <v1::ElementwiseKind kKind>
Value Binary(Node& n) {
  const Value a = n.In(0);
  Value b = n.In(1);
  // Before opset 7, the second input could line up with any axis.
  if (n.opset < 7 && (n.Has("axis") || n.Is("PRelu"))) {
    b = n.w.Along(b, n.w.Axis(n.Int("axis", 1), a.rank), a.rank);
  }
  if (n.opset < 7) n.Ignore({"broadcast"});  // It only permits what we do.
  return n.w.Binary(kKind, a, b);
}

template <v1::ElementwiseKind kKind>
Value Variadic(Node& n) {
  Value y = n.In(0);
  const size_t count = n.inputs.size();
  for (size_t i = 1; i < count; ++i) y = n.w.Binary(kKind, y, n.In(i));
  if (!n.Is("Mean")) return y;
  return n.w.Binary(kDivide, y, n.w.Number(static_cast<double>(count)));
}

template <v1::ActivationKind kKind>
Value Plain(Node& n) {
  return n.w.Activate(n.In(0), kKind);
}

template <v1::ActivationKind kKind>
Value WithAlpha(Node& n) {
  const double usual = kKind == ACTIVATION_KIND_LEAKY_RELU ? 0.01 : 1;
  return n.w.Activate(n.In(0), kKind, {Float(n, "alpha", usual)});
}

Value SquareRoot(Writer& w, const Value& x) {
  return x.host ? w.Binary(ELEMENTWISE_KIND_POWER, x, w.Number(0.5))
                : w.Activate(x, ACTIVATION_KIND_SQRT);
}

Value Sqrt(Node& n) { return SquareRoot(n.w, n.In(0)); }

Value Neg(Node& n) { return n.w.Binary(kMultiply, n.In(0), n.w.Number(-1)); }

Value Abs(Node& n) {
  return n.In(0).host ? n.w.Binary(kMaximum, n.In(0), Neg(n))
                      : n.w.Activate(n.In(0), ACTIVATION_KIND_ABS);
}

Value Reciprocal(Node& n) {
  return n.w.Binary(kDivide, n.w.Number(1), n.In(0));
}

Value Clip(Node& n) {
  Value x = n.In(0);
  const auto fixed = [&](size_t input) {
    return !n.Has(input) ||
           (n.In(input).host && n.In(input).host->formulas.empty());
  };
  if (!x.host && fixed(1) && fixed(2)) {
    const auto high = static_cast<float>(n.Real("max", kInfinity, 2));
    const auto low = static_cast<float>(n.Real("min", -kInfinity, 1));
    return n.w.Activate(x, ACTIVATION_KIND_CLAMP, {std::min(low, high), high});
  }
  for (const auto& [name, input, kind] :
       {std::tuple{"min", size_t{1}, kMaximum}, {"max", 2, kMinimum}}) {
    if (n.Has(input)) x = n.w.Binary(kind, x, n.In(input));
    if (n.Has(name)) x = n.w.Binary(kind, x, n.w.Number(n.Real(name, 0)));
  }
  return x;
}

Value HardSigmoid(Node& n) {
  return n.w.Activate(
      Linear(n.w, n.In(0), Float(n, "alpha", 0.2), Float(n, "beta", 0.5)),
      ACTIVATION_KIND_CLAMP, {0, 1});
}

Value Selu(Node& n) {
  const Value elu = n.w.Activate(n.In(0), ACTIVATION_KIND_ELU,
                                 {Float(n, "alpha", 1.6732632423543772)});
  return Linear(n.w, elu, Float(n, "gamma", 1.0507009873554805));
}

Value Celu(Node& n) {
  const float alpha = Float(n, "alpha", 1);
  if (!(alpha > 0)) return n.Unsupported("an alpha that is not positive");
  const Value x = Linear(n.w, n.In(0), 1 / alpha);
  return Linear(n.w, n.w.Activate(x, ACTIVATION_KIND_ELU), alpha);
}

Value Softsign(Node& n) {
  return n.w.Binary(kDivide, n.In(0), Linear(n.w, Abs(n), 1, 1));
}

Value Mish(Node& n) {
  const Value softplus = n.w.Activate(n.In(0), ACTIVATION_KIND_SOFTPLUS);
  return n.w.Binary(kMultiply, n.In(0),
                    n.w.Activate(softplus, ACTIVATION_KIND_TANH));
}

Value Gelu(Node& n) {
  Writer& w = n.w;
  const Value x = n.In(0);
  if (n.Choice("approximate", {"none", "tanh"}) == 0) {
    return w.Activate(x, ACTIVATION_KIND_GELU);
  }
  // (1 + tanh(u)) / 2 is sigmoid(2 u).
  const float gain = 2 * std::sqrt(2 / std::numbers::pi_v<float>);
  const Value square = w.Activate(x, ACTIVATION_KIND_SQUARE);
  const Value u =
      w.Binary(kMultiply, Linear(w, square, 0.044715F * gain, gain), x);
  return w.Binary(kMultiply, w.Activate(u, ACTIVATION_KIND_SIGMOID), x);
}

// Comparisons and the like, which exporters use on shapes.
Value Logic(Node& n) {
  const bool compares = !n.Is("Where") && !n.Is("Mod");
  std::vector<Value> inputs = {n.In(0)};
  if (!n.Is("Not")) inputs.push_back(n.In(1));
  if (n.Is("Where")) inputs.push_back(n.In(2));
  if (n.opset < 7) n.Ignore({"broadcast"});  // It only permits what we do.
  const auto rounding = n.Is("Mod") && n.Int("fmod", 0) != 0
                            ? SizeOperation::kTruncate
                            : SizeOperation::kFloor;
  const auto element = [&](const Scalars& x) {
    if (n.Is("Not")) return Compute(SizeOperation::kEqual, x[0], 0);
    if (n.Is("Equal")) return Compute(SizeOperation::kEqual, x[0], x[1]);
    if (n.Is("Less")) return Compute(SizeOperation::kLess, x[0], x[1]);
    if (n.Is("Greater")) return Compute(SizeOperation::kLess, x[1], x[0]);
    if (n.Is("Mod")) return x[0] - Compute(rounding, x[0] / x[1]) * x[1];
    if (x[0].known()) return x[0].Is(0) ? x[2] : x[1];
    return x[0] * x[1] + (1 - x[0]) * x[2];
  };
  return n.w.Zip(inputs, compares ? DataType::kUint8 : inputs[1].type, element);
}

Value Normalize(Writer& w, const Value& x, v1::NormalizationKind kind,
                int64_t first_axis, int64_t last_axis, float epsilon = 0) {
  v1::Node node;
  v1::Normalization& norm = *node.mutable_op()->mutable_normalization();
  norm.set_kind(kind);
  norm.set_first_axis(first_axis);
  norm.set_last_axis(last_axis);
  norm.set_epsilon(epsilon);
  return w.Emit(std::move(node), x);
}

template <v1::NormalizationKind kKind>
Value Softmax(Node& n) {
  const bool flattens = n.opset < 13;
  const int64_t axis = n.Int("axis", flattens ? 1 : -1);
  return Normalize(n.w, n.In(0), kKind, axis, flattens ? -1 : axis);
}

Value PerChannel(Writer& w, const Value& x, const Value& scale,
                 const Value& shift) {
  const Value scaled = w.Binary(kMultiply, x, w.Along(scale, 1, x.rank));
  return w.Binary(kAdd, scaled, w.Along(shift, 1, x.rank));
}

Value BatchNormalization(Node& n) {
  Writer& w = n.w;
  if (n.Int("training_mode", 0) != 0 || n.Int("is_test", 1) == 0) {
    return n.Unsupported("training_mode");
  }
  // Only training uses the momentum, and the parameters' shape shows `spatial`.
  n.Ignore({"momentum", "spatial"});
  const auto parameter = [&](size_t input) { return Widened(w, n.In(input)); };
  const Value variance =
      w.Binary(kAdd, parameter(4), w.Number(n.Real("epsilon", 1e-5)));
  const Value spread = SquareRoot(w, variance);
  const Value scale = w.Binary(kDivide, parameter(1), spread);
  const Value mean = w.Binary(kMultiply, parameter(3), scale);
  return PerChannel(w, n.In(0), scale, w.Binary(kSubtract, parameter(2), mean));
}

Value InstanceNormalization(Node& n) {
  const Value y = Normalize(n.w, n.In(0), v1::NORMALIZATION_KIND_STANDARD, 2,
                            -1, Float(n, "epsilon", 1e-5));
  return PerChannel(n.w, y, n.In(1), n.In(2));
}

Value LayerNormalization(Node& n) {
  Writer& w = n.w;
  const Value x = n.In(0);
  const int first = w.Axis(n.Int("axis", -1), x.rank);
  const float epsilon = Float(n, "epsilon", 1e-5);
  if (n.Int("stash_type", kOnnxFloat) != kOnnxFloat) {
    return n.Unsupported("a stash_type other than float32");
  }
  if (n.outputs.size() > 1) {
    Shape axes;
    for (int axis = first; axis < x.rank; ++axis) axes.push_back(axis);
    const Value wide = Widened(w, x);
    const Value mean = w.Reduce(wide, REDUCTION_KIND_MEAN, axes, true);
    const Value squares =
        w.Activate(w.Binary(kSubtract, wide, mean), ACTIVATION_KIND_SQUARE);
    const Value variance = w.Reduce(squares, REDUCTION_KIND_MEAN, axes, true);
    const Value spread = SquareRoot(w, Linear(w, variance, 1, epsilon));
    n.outputs.resize(3);
    n.outputs[1] = mean;
    n.outputs[2] = w.Binary(kDivide, w.Number(1), spread);
  }
  const Value y = w.Binary(
      kMultiply,
      Normalize(w, x, v1::NORMALIZATION_KIND_STANDARD, first, -1, epsilon),
      n.In(1));
  return n.Has(2) ? w.Binary(kAdd, y, n.In(2)) : y;
}

Value Lrn(Node& n) {
  v1::Node node;
  auto& norm = *node.mutable_op()->mutable_local_response_norm();
  norm.set_size(n.Int("size", 0));
  norm.set_alpha(Float(n, "alpha", 1e-4));
  norm.set_beta(Float(n, "beta", 0.75));
  norm.set_bias(Float(n, "bias", 1));
  return n.w.Emit(std::move(node), n.In(0));
}

// The attributes that ReduceSum and its like share.
struct ReductionOptions {
  Shape axes;  // Empty takes all.
  bool keep_axes = true;
  bool reduces_nothing = false;
};

ReductionOptions ReadReduction(const Node& n) {
  const Shape axes = n.Ints("axes", 1);
  return {axes, n.Int("keepdims", 1) != 0,
          n.Int("noop_with_empty_axes", 0) != 0 && axes.empty()};
}

Value Reduced(const Node& n, const Value& x, v1::ReductionKind kind) {
  const auto [axes, keep_axes, reduces_nothing] = ReadReduction(n);
  return reduces_nothing ? x : n.w.Reduce(x, kind, axes, keep_axes);
}

template <v1::ReductionKind kKind>
Value Reduce(Node& n) {
  return Reduced(n, n.In(0), kKind);
}

template <v1::ReductionKind kKind>
Value FindIndex(Node& n) {
  return n.w.Reduce(n.In(0), kKind, {n.Int("axis", 0)},
                    n.Int("keepdims", 1) != 0,
                    n.Int("select_last_index", 0) != 0);
}

Value ReduceL2(Node& n) {
  const Value x = n.In(0);
  const Value squares = n.w.Activate(Widened(n.w, x), ACTIVATION_KIND_SQUARE);
  const Value sum = Reduced(n, squares, REDUCTION_KIND_SUM);
  return n.w.Cast(n.w.Activate(sum, ACTIVATION_KIND_SQRT), x.type);
}

Value ReduceProd(Node& n) {
  const auto [axes, keep_axes, reduces_nothing] = ReadReduction(n);
  if (reduces_nothing) return n.In(0);
  if (n.In(0).rank != 1) return n.Unsupported("an input that is no vector");
  for (const int64_t axis : axes) n.w.Axis(axis, 1);
  Scalar product = 1;
  for (const Scalar& factor : n.List("data", 0)) product = product * factor;
  return n.w.Make({n.In(0).type, Shape(keep_axes ? 1 : 0, 1)},
                  [&](int64_t) { return product; });
}

// Input `index` of a quantization, as float32 and lined up with its axis.
Value Parameter(const Node& n, size_t index) {
  if (n.Int("block_size", 0) != 0) return n.Unsupported("block_size");
  const int64_t axis = n.Int("axis", 1);
  Value value = Widened(n.w, n.In(index));
  if (value.rank == 0 || (value.host && value.host->desc.elements() == 1)) {
    return value;
  }
  const int rank = n.In(0).rank;
  return n.w.Along(value, n.w.Axis(axis, rank), rank);
}

Value Quantized(Writer& w, const Value& x, const Value& scale,
                const Value& zero, DataType type) {
  const Value steps =
      w.Unary(ELEMENTWISE_KIND_ROUND, w.Binary(kDivide, x, scale));
  return w.Cast(w.Binary(kAdd, steps, zero), type);
}

DataType OutputType(const Node& n, DataType otherwise) {
  const int64_t asked = n.Int("output_dtype", 0);
  return asked == 0 ? otherwise : n.w.Keep(TypeOf(asked));
}

Value QuantizeLinear(Node& n) {
  const DataType type =
      OutputType(n, n.Has(2) ? n.In(2).type : DataType::kUint8);
  if (n.Has(2) && n.In(2).type != type) {
    return n.w.Refuse("output_dtype is ", Name(type),
                      ", but the zero point is ", Name(n.In(2).type));
  }
  if (const int64_t precision = n.Int("precision", 0);
      precision != 0 && precision != kOnnxFloat) {
    return n.Unsupported("a precision other than float32");
  }
  n.Ignore({"saturate"});  // It is about the 8-bit floats.
  const Value scale = Parameter(n, 1);
  const Value zero = n.Has(2) ? Parameter(n, 2) : n.w.Number(0);
  return Quantized(n.w, Widened(n.w, n.In(0)), scale, zero, type);
}

Value DequantizeLinear(Node& n) {
  Value x = Widened(n.w, n.In(0));
  if (n.Has(2)) x = n.w.Binary(kSubtract, x, Parameter(n, 2));
  return n.w.Cast(n.w.Binary(kMultiply, x, Parameter(n, 1)),
                  OutputType(n, n.In(1).type));
}

Value DynamicQuantizeLinear(Node& n) {
  Writer& w = n.w;
  const Value x = n.In(0);
  const Value low = w.Activate(w.Reduce(x, REDUCTION_KIND_MIN, {}, false),
                               ACTIVATION_KIND_CLAMP, {-kInfinity, 0});
  const Value high = w.Activate(w.Reduce(x, REDUCTION_KIND_MAX, {}, false),
                                ACTIVATION_KIND_RELU);
  const Value range = w.Binary(kSubtract, high, low);
  // All zeros get a scale of 1. 0^range is 1 for them, and otherwise 0.
  const Value scale =
      w.Binary(kAdd, w.Binary(kDivide, range, w.Number(255)),
               w.Binary(ELEMENTWISE_KIND_POWER, w.Number(0), range));
  const Value zero =
      Quantized(w, Linear(w, low, -1), scale, w.Number(0), DataType::kUint8);
  n.outputs = {std::nullopt, scale, zero};
  return Quantized(w, x, scale, Widened(w, zero), DataType::kUint8);
}

}  // namespace

std::span<const Converter> MathConverters() {
  static constexpr Converter kConverters[] = {
      {"Abs", Abs},
      {"Add", Binary<kAdd>},
      {"ArgMax", FindIndex<REDUCTION_KIND_ARGMAX>},
      {"ArgMin", FindIndex<REDUCTION_KIND_ARGMIN>},
      {"BatchNormalization", BatchNormalization},
      {"Ceil", Unary<ELEMENTWISE_KIND_CEIL>},
      {"Celu", Celu},
      {"Clip", Clip},
      {"DequantizeLinear", DequantizeLinear},
      {"Div", Binary<kDivide>},
      {"DynamicQuantizeLinear", DynamicQuantizeLinear},
      {"Elu", WithAlpha<ACTIVATION_KIND_ELU>},
      {"Equal", Logic, true},
      {"Erf", Unary<ELEMENTWISE_KIND_ERF>},
      {"Exp", Unary<ELEMENTWISE_KIND_EXP>},
      {"Floor", Unary<ELEMENTWISE_KIND_FLOOR>},
      {"Gelu", Gelu},
      {"Greater", Logic, true},
      {"HardSigmoid", HardSigmoid},
      {"HardSwish", Plain<ACTIVATION_KIND_HARD_SWISH>},
      {"InstanceNormalization", InstanceNormalization},
      {"LRN", Lrn},
      {"LayerNormalization", LayerNormalization},
      {"LeakyRelu", WithAlpha<ACTIVATION_KIND_LEAKY_RELU>},
      {"Less", Logic, true},
      {"Log", Unary<ELEMENTWISE_KIND_LOG>},
      {"LogSoftmax", Softmax<v1::NORMALIZATION_KIND_LOG_SOFTMAX>},
      {"Max", Variadic<kMaximum>},
      {"Mean", Variadic<kAdd>},
      {"Min", Variadic<kMinimum>},
      {"Mish", Mish},
      {"Mod", Logic, true},
      {"Mul", Binary<kMultiply>},
      {"Neg", Neg},
      {"Not", Logic, true},
      {"PRelu", Binary<ELEMENTWISE_KIND_PRELU>},
      {"Pow", Binary<ELEMENTWISE_KIND_POWER>},
      {"QuantizeLinear", QuantizeLinear},
      {"Reciprocal", Reciprocal},
      {"ReduceL2", ReduceL2},
      {"ReduceMax", Reduce<REDUCTION_KIND_MAX>},
      {"ReduceMean", Reduce<REDUCTION_KIND_MEAN>},
      {"ReduceMin", Reduce<REDUCTION_KIND_MIN>},
      {"ReduceProd", ReduceProd, true},
      {"ReduceSum", Reduce<REDUCTION_KIND_SUM>},
      {"Relu", Plain<ACTIVATION_KIND_RELU>},
      {"Round", Unary<ELEMENTWISE_KIND_ROUND>},
      {"Selu", Selu},
      {"Sigmoid", Plain<ACTIVATION_KIND_SIGMOID>},
      {"Softmax", Softmax<v1::NORMALIZATION_KIND_SOFTMAX>},
      {"Softplus", Plain<ACTIVATION_KIND_SOFTPLUS>},
      {"Softsign", Softsign},
      {"Sqrt", Sqrt},
      {"Sub", Binary<kSubtract>},
      {"Sum", Variadic<kAdd>},
      {"Swish", WithAlpha<ACTIVATION_KIND_SWISH>},
      {"Tanh", Plain<ACTIVATION_KIND_TANH>},
      {"Where", Logic, true},
  };
  return kConverters;
}

}  // namespace convd::importer
