// Converts arithmetic, activations, normalizations and reductions.
#include <cmath>
#include <limits>
#include <numbers>
#include <utility>

#include "graph/onnx/onnx_node.h"
#include "graph/ops/batch_norm.h"
#include "graph/ops/group_norm.h"
#include "graph/ops/local_response_norm.h"
#include "graph/ops/normalization.h"
#include "graph/ops/reduction.h"

namespace convd::importer {
namespace {

using enum ActivationKind;
using enum op::Function;
using Combine = op::Reduction::Kind;
using Norm = op::Normalization::Kind;

constexpr float kInfinity = std::numeric_limits<float>::infinity();

float Float(const OnnxNode& n, std::string_view name, double otherwise) {
  return static_cast<float>(n.Real(name, otherwise));
}

Tensor Linear(GraphBuilder& g, const Tensor& x, float scale, float shift = 0) {
  return g.Activate(x, kLinear, {scale, shift});
}

Tensor Widened(GraphBuilder& g, const Tensor& x) {
  return g.Cast(x, DataType::kFloat32);
}

template <op::Function kKind>
Tensor Unary(OnnxNode& n) {
  return n.g.Unary(kKind, n.In(0));
}

template <op::Function kKind>
Tensor Binary(OnnxNode& n) {
  const Tensor a = n.In(0);
  Tensor b = n.In(1);
  // Before opset 7, the second input could line up with any axis.
  if (n.opset < 7 && (n.Has("axis") || n.Is("PRelu"))) {
    b = n.g.Along(b, n.g.Axis(n.Int("axis", 1), a.rank), a.rank);
  }
  if (n.opset < 7) n.Ignore({"broadcast"});  // It only permits what we do.
  return n.g.Binary(kKind, a, b);
}

template <op::Function kKind>
Tensor Variadic(OnnxNode& n) {
  Tensor y = n.In(0);
  const size_t count = n.inputs.size();
  for (size_t i = 1; i < count; ++i) y = n.g.Binary(kKind, y, n.In(i));
  if (!n.Is("Mean")) return y;
  return n.g.Binary(kDivide, y, n.g.Number(static_cast<double>(count)));
}

template <ActivationKind kKind>
Tensor Plain(OnnxNode& n) {
  return n.g.Activate(n.In(0), kKind);
}

template <ActivationKind kKind>
Tensor WithAlpha(OnnxNode& n) {
  const double usual = kKind == kLeakyRelu ? 0.01 : 1;
  return n.g.Activate(n.In(0), kKind, {Float(n, "alpha", usual)});
}

// The root of a size stays a formula, which a reshape may need.
Tensor Sqrt(OnnxNode& n) {
  const Tensor x = n.In(0);
  return x.host && !x.host->formulas.empty()
             ? n.g.Binary(kPower, x, n.g.Number(0.5))
             : n.g.Activate(x, kSqrt);
}

Tensor Neg(OnnxNode& n) {
  return n.g.Binary(kMultiply, n.In(0), n.g.Number(-1));
}

Tensor Abs(OnnxNode& n) {
  return n.In(0).host ? n.g.Binary(kMaximum, n.In(0), Neg(n))
                      : n.g.Activate(n.In(0), kAbs);
}

Tensor Reciprocal(OnnxNode& n) {
  return n.g.Binary(kDivide, n.g.Number(1), n.In(0));
}

Tensor Clip(OnnxNode& n) {
  Tensor x = n.In(0);
  const auto fixed = [&](size_t input) {
    return !n.Has(input) ||
           (n.In(input).host && n.In(input).host->formulas.empty());
  };
  if (!x.host && fixed(1) && fixed(2)) {
    const auto high = static_cast<float>(n.Real("max", kInfinity, 2));
    const auto low = static_cast<float>(n.Real("min", -kInfinity, 1));
    return n.g.Activate(x, kClamp, {std::min(low, high), high});
  }
  for (const auto& [name, input, kind] :
       {std::tuple{"min", size_t{1}, kMaximum}, {"max", 2, kMinimum}}) {
    if (n.Has(input)) x = n.g.Binary(kind, x, n.In(input));
    if (n.Has(name)) x = n.g.Binary(kind, x, n.g.Number(n.Real(name, 0)));
  }
  return x;
}

Tensor HardSigmoid(OnnxNode& n) {
  return n.g.Activate(
      Linear(n.g, n.In(0), Float(n, "alpha", 0.2), Float(n, "beta", 0.5)),
      kClamp, {0, 1});
}

Tensor Selu(OnnxNode& n) {
  const Tensor elu =
      n.g.Activate(n.In(0), kElu, {Float(n, "alpha", 1.6732632423543772)});
  return Linear(n.g, elu, Float(n, "gamma", 1.0507009873554805));
}

Tensor Celu(OnnxNode& n) {
  const float alpha = Float(n, "alpha", 1);
  if (!(alpha > 0)) return n.Unsupported("an alpha that is not positive");
  const Tensor x = Linear(n.g, n.In(0), 1 / alpha);
  return Linear(n.g, n.g.Activate(x, kElu), alpha);
}

Tensor Softsign(OnnxNode& n) {
  return n.g.Binary(kDivide, n.In(0), Linear(n.g, Abs(n), 1, 1));
}

Tensor Mish(OnnxNode& n) {
  const Tensor softplus = n.g.Activate(n.In(0), kSoftplus);
  return n.g.Binary(kMultiply, n.In(0), n.g.Activate(softplus, kTanh));
}

Tensor Gelu(OnnxNode& n) {
  GraphBuilder& g = n.g;
  const Tensor x = n.In(0);
  if (n.Choice("approximate", {"none", "tanh"}) == 0) {
    return g.Activate(x, kGelu);
  }
  // (1 + tanh(u)) / 2 is sigmoid(2 u).
  const float gain = 2 * std::sqrt(2 / std::numbers::pi_v<float>);
  const Tensor square = g.Activate(x, kSquare);
  const Tensor u =
      g.Binary(kMultiply, Linear(g, square, 0.044715F * gain, gain), x);
  return g.Binary(kMultiply, g.Activate(u, kSigmoid), x);
}

// Comparisons and the like, which exporters use on shapes.
Tensor Logic(OnnxNode& n) {
  const bool compares = !n.Is("Where") && !n.Is("Mod");
  std::vector<Tensor> inputs = {n.In(0)};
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
  return n.g.Zip(inputs, compares ? DataType::kBool : inputs[1].type, element);
}

template <Norm kKind>
Tensor Softmax(OnnxNode& n) {
  const bool flattens = n.opset < 13;
  const int64_t axis = n.Int("axis", flattens ? 1 : -1);
  return n.g.Apply(op::Normalization{kKind, axis, flattens ? -1 : axis},
                   {n.In(0)});
}

Tensor BatchNormalization(OnnxNode& n) {
  if (n.Int("training_mode", 0) != 0 || n.Int("is_test", 1) == 0) {
    return n.Unsupported("training_mode");
  }
  // Only training uses the momentum, and the parameters' shape shows `spatial`.
  n.Ignore({"momentum", "spatial"});
  return n.g.Apply(
      op::BatchNorm{n.In(0).rank > 1 ? 1 : 0, Float(n, "epsilon", 1e-5)},
      n.AllInputs());
}

Tensor InstanceNormalization(OnnxNode& n) {
  GraphBuilder& g = n.g;
  const Tensor y = g.Apply(
      op::Normalization{Norm::kStandard, 2, -1, Float(n, "epsilon", 1e-5)},
      {n.In(0)});
  const Tensor scaled = g.Binary(kMultiply, y, g.Along(n.In(1), 1, y.rank));
  return g.Binary(kAdd, scaled, g.Along(n.In(2), 1, y.rank));
}

Tensor LayerNormalization(OnnxNode& n) {
  GraphBuilder& g = n.g;
  const Tensor x = n.In(0);
  const int first = g.Axis(n.Int("axis", -1), x.rank);
  const float epsilon = Float(n, "epsilon", 1e-5);
  if (n.Int("stash_type", kOnnxFloat) != kOnnxFloat) {
    return n.Unsupported("a stash_type other than float32");
  }
  if (n.outputs.size() > 1) {
    Shape axes;
    for (int axis = first; axis < x.rank; ++axis) axes.push_back(axis);
    const Tensor wide = Widened(g, x);
    const Tensor mean =
        g.Apply(op::Reduction{Combine::kMean, axes, true}, {wide});
    const Tensor squares = g.Activate(g.Binary(kSubtract, wide, mean), kSquare);
    const Tensor variance =
        g.Apply(op::Reduction{Combine::kMean, axes, true}, {squares});
    const Tensor spread = g.Activate(Linear(g, variance, 1, epsilon), kSqrt);
    n.outputs.resize(3);
    n.outputs[1] = mean;
    n.outputs[2] = g.Binary(kDivide, g.Number(1), spread);
  }
  const Tensor y = g.Binary(
      kMultiply,
      g.Apply(op::Normalization{Norm::kStandard, first, -1, epsilon}, {x}),
      n.In(1));
  return n.Has(2) ? g.Binary(kAdd, y, n.In(2)) : y;
}

Tensor GroupNormalization(OnnxNode& n) {
  GraphBuilder& g = n.g;
  const int64_t groups = n.Int("num_groups", 0);
  if (groups < 1) return g.Refuse("num_groups must be at least 1");
  n.Ignore({"stash_type"});  // The statistics are always in float32.
  std::vector<Tensor> inputs = n.AllInputs();
  // Before opset 21, the scale and the bias have an element for each group.
  for (size_t i = 1; i < inputs.size() && n.opset < 21; ++i) {
    const Scalar width = g.SizeOf(inputs[0], 1) / static_cast<double>(groups);
    inputs[i] = g.Expand(g.Reshape(inputs[i], {-1, 1}), {1, width});
  }
  return g.Apply(op::GroupNorm{{Float(n, "epsilon", 1e-5)}, groups}, inputs);
}

Tensor RmsNormalization(OnnxNode& n) {
  GraphBuilder& g = n.g;
  Tensor x = n.In(0);
  const int axis = g.Axis(n.Int("axis", -1), x.rank);
  n.Ignore({"stash_type"});  // The statistics are always in float32.
  const Scalars shape = g.ShapeOf(x);
  const bool flattens = axis + 1 < x.rank;
  Scalars rows(axis, 0);
  rows.emplace_back(-1);
  if (flattens) x = g.Reshape(x, rows);
  x = g.Apply(op::LayerNorm{{Float(n, "epsilon", 1e-5)}, axis, true},
              {x, g.Number(1), g.Number(0)});
  return g.Binary(kMultiply, flattens ? g.Reshape(x, shape) : x, n.In(1));
}

Tensor Lrn(OnnxNode& n) {
  return n.g.Apply(op::LocalResponseNorm{.size = n.Int("size", 0),
                                         .alpha = Float(n, "alpha", 1e-4),
                                         .beta = Float(n, "beta", 0.75),
                                         .bias = Float(n, "bias", 1)},
                   {n.In(0)});
}

// The attributes that ReduceSum and its like share.
struct ReductionOptions {
  Shape axes;  // Empty takes all.
  bool keep_axes = true;
  bool reduces_nothing = false;
};

ReductionOptions ReadReduction(const OnnxNode& n) {
  const Shape axes = n.Ints("axes", 1);
  return {axes, n.Int("keepdims", 1) != 0,
          n.Int("noop_with_empty_axes", 0) != 0 && axes.empty()};
}

Tensor Reduced(const OnnxNode& n, const Tensor& x, Combine kind) {
  const auto [axes, keep_axes, reduces_nothing] = ReadReduction(n);
  return reduces_nothing ? x
                         : n.g.Apply(op::Reduction{kind, axes, keep_axes}, {x});
}

template <Combine kKind>
Tensor Reduce(OnnxNode& n) {
  return Reduced(n, n.In(0), kKind);
}

template <Combine kKind>
Tensor FindIndex(OnnxNode& n) {
  return n.g.Apply(op::Reduction{kKind,
                                 {n.Int("axis", 0)},
                                 n.Int("keepdims", 1) != 0,
                                 n.Int("select_last_index", 0) != 0},
                   {n.In(0)});
}

Tensor ReduceL2(OnnxNode& n) {
  const Tensor x = n.In(0);
  const Tensor squares = n.g.Activate(Widened(n.g, x), kSquare);
  const Tensor sum = Reduced(n, squares, Combine::kSum);
  return n.g.Cast(n.g.Activate(sum, kSqrt), x.type);
}

Tensor ReduceProd(OnnxNode& n) {
  const auto [axes, keep_axes, reduces_nothing] = ReadReduction(n);
  if (reduces_nothing) return n.In(0);
  if (n.In(0).rank != 1) return n.Unsupported("an input that is no vector");
  for (const int64_t axis : axes) n.g.Axis(axis, 1);
  Scalar product = 1;
  for (const Scalar& factor : n.List("data", 0)) product = product * factor;
  return n.g.Make({n.In(0).type, Shape(keep_axes ? 1 : 0, 1)},
                  [&](int64_t) { return product; });
}

// Input `index` of a quantization, as float32 and lined up with its axis.
Tensor Parameter(const OnnxNode& n, size_t index) {
  if (n.Int("block_size", 0) != 0) return n.Unsupported("block_size");
  const int64_t axis = n.Int("axis", 1);
  Tensor value = Widened(n.g, n.In(index));
  if (value.rank == 0 || (value.host && value.host->desc.elements() == 1)) {
    return value;
  }
  const int rank = n.In(0).rank;
  return n.g.Along(value, n.g.Axis(axis, rank), rank);
}

Tensor Quantized(GraphBuilder& g, const Tensor& x, const Tensor& scale,
                 const Tensor& zero, DataType type) {
  const Tensor steps = g.Unary(kRound, g.Binary(kDivide, x, scale));
  return g.Cast(g.Binary(kAdd, steps, zero), type);
}

DataType OutputType(const OnnxNode& n, DataType otherwise) {
  const int64_t asked = n.Int("output_dtype", 0);
  return asked == 0 ? otherwise : n.g.Keep(TypeOfOnnx(asked));
}

Tensor QuantizeLinear(OnnxNode& n) {
  const DataType type =
      OutputType(n, n.Has(2) ? n.In(2).type : DataType::kUint8);
  if (n.Has(2) && n.In(2).type != type) {
    return n.g.Refuse("output_dtype is ", Name(type),
                      ", but the zero point is ", Name(n.In(2).type));
  }
  if (const int64_t precision = n.Int("precision", 0);
      precision != 0 && precision != kOnnxFloat) {
    return n.Unsupported("a precision other than float32");
  }
  n.Ignore({"saturate"});  // It is about the 8-bit floats.
  const Tensor scale = Parameter(n, 1);
  const Tensor zero = n.Has(2) ? Parameter(n, 2) : n.g.Number(0);
  return Quantized(n.g, Widened(n.g, n.In(0)), scale, zero, type);
}

Tensor DequantizeLinear(OnnxNode& n) {
  Tensor x = Widened(n.g, n.In(0));
  if (n.Has(2)) x = n.g.Binary(kSubtract, x, Parameter(n, 2));
  return n.g.Cast(n.g.Binary(kMultiply, x, Parameter(n, 1)),
                  OutputType(n, n.In(1).type));
}

Tensor DynamicQuantizeLinear(OnnxNode& n) {
  GraphBuilder& g = n.g;
  const Tensor x = n.In(0);
  const Tensor low =
      g.Activate(g.Apply(op::Reduction{Combine::kMin, {}, false}, {x}), kClamp,
                 {-kInfinity, 0});
  const Tensor high =
      g.Activate(g.Apply(op::Reduction{Combine::kMax, {}, false}, {x}), kRelu);
  const Tensor range = g.Binary(kSubtract, high, low);
  // All zeros get a scale of 1. 0^range is 1 for them, and otherwise 0.
  const Tensor scale = g.Binary(kAdd, g.Binary(kDivide, range, g.Number(255)),
                                g.Binary(kPower, g.Number(0), range));
  const Tensor zero =
      Quantized(g, Linear(g, low, -1), scale, g.Number(0), DataType::kUint8);
  n.outputs = {std::nullopt, scale, zero};
  return Quantized(g, x, scale, Widened(g, zero), DataType::kUint8);
}

}  // namespace

std::span<const Converter> MathConverters() {
  static constexpr Converter kConverters[] = {
      {"Abs", Abs},
      {"Add", Binary<kAdd>},
      {"ArgMax", FindIndex<Combine::kArgMax>},
      {"ArgMin", FindIndex<Combine::kArgMin>},
      {"BatchNormalization", BatchNormalization},
      {"Ceil", Unary<kCeil>},
      {"Celu", Celu},
      {"Clip", Clip},
      {"DequantizeLinear", DequantizeLinear},
      {"Div", Binary<kDivide>},
      {"DynamicQuantizeLinear", DynamicQuantizeLinear},
      {"Elu", WithAlpha<kElu>},
      {"Equal", Logic, true},
      {"Erf", Unary<kErf>},
      {"Exp", Unary<kExp>},
      {"Floor", Unary<kFloor>},
      {"Gelu", Gelu},
      {"Greater", Logic, true},
      {"GroupNormalization", GroupNormalization},
      {"HardSigmoid", HardSigmoid},
      {"HardSwish", Plain<kHardSwish>},
      {"InstanceNormalization", InstanceNormalization},
      {"LRN", Lrn},
      {"LayerNormalization", LayerNormalization},
      {"LeakyRelu", WithAlpha<kLeakyRelu>},
      {"Less", Logic, true},
      {"Log", Unary<kLog>},
      {"LogSoftmax", Softmax<Norm::kLogSoftmax>},
      {"Max", Variadic<kMaximum>},
      {"Mean", Variadic<kAdd>},
      {"Min", Variadic<kMinimum>},
      {"Mish", Mish},
      {"Mod", Logic, true},
      {"Mul", Binary<kMultiply>},
      {"Neg", Neg},
      {"Not", Logic, true},
      {"PRelu", Binary<kPrelu>},
      {"Pow", Binary<kPower>},
      {"QuantizeLinear", QuantizeLinear},
      {"RMSNormalization", RmsNormalization},
      {"Reciprocal", Reciprocal},
      {"ReduceL2", ReduceL2},
      {"ReduceMax", Reduce<Combine::kMax>},
      {"ReduceMean", Reduce<Combine::kMean>},
      {"ReduceMin", Reduce<Combine::kMin>},
      {"ReduceProd", ReduceProd, true},
      {"ReduceSum", Reduce<Combine::kSum>},
      {"Relu", Plain<kRelu>},
      {"Round", Unary<kRound>},
      {"Selu", Selu},
      {"Sigmoid", Plain<kSigmoid>},
      {"Softmax", Softmax<Norm::kSoftmax>},
      {"Softplus", Plain<kSoftplus>},
      {"Softsign", Softsign},
      {"Sqrt", Sqrt},
      {"Sub", Binary<kSubtract>},
      {"Sum", Variadic<kAdd>},
      {"Swish", WithAlpha<kSwish>},
      {"Tanh", Plain<kTanh>},
      {"Where", Logic, true},
  };
  return kConverters;
}

}  // namespace convd::importer
