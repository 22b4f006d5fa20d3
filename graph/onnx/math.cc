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
  const Tensor x = n.In(0);
  if (IsReal(x.type) && !x.host) return n.g.Activate(x, kAbs);
  return IsReal(x.type) || IsSigned(x.type) ? n.g.Binary(kMaximum, x, Neg(n))
                                            : x;
}

Tensor Relu(OnnxNode& n) {
  const Tensor x = n.In(0);
  return IsReal(x.type) ? n.g.Activate(x, kRelu)
                        : n.g.Binary(kMaximum, x, n.g.Number(0));
}

Tensor Mod(OnnxNode& n) {
  return n.g.Binary(n.Int("fmod", 0) != 0 ? kRemainder : kModulo, n.In(0),
                    n.In(1));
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
  if (!x.host && IsReal(x.type) && fixed(1) && fixed(2)) {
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

template <Norm kKind>
Tensor Softmax(OnnxNode& n) {
  const bool flattens = n.opset < 13;
  const int64_t axis = n.Int("axis", flattens ? 1 : -1);
  return n.g.Apply(op::Normalization{kKind, axis, flattens ? -1 : axis},
                   {n.In(0)});
}

// Batch norm in steps that the host can compute. In training mode it takes its
// statistics from its input.
Tensor NormalizedConstant(GraphBuilder& g, const std::vector<Tensor>& inputs,
                          float epsilon, bool training) {
  for (size_t i = 1; i < inputs.size(); ++i) {
    SymbolicShape shape;
    for (const Scalar& size : g.ShapeOf(inputs[i])) {
      shape.push_back(size.known() ? static_cast<int64_t>(size.number)
                                   : Dim::Free("channels"));
    }
    g.Fail(op::BatchNorm::CheckParameter(i, shape, inputs[0].host->shape()[1]));
  }
  const Tensor x = Widened(g, inputs[0]);
  Shape axes = {0};
  for (int axis = 2; axis < x.rank; ++axis) axes.push_back(axis);
  const auto parameter = [&](size_t input) {
    return g.Along(Widened(g, inputs[input]), 1, x.rank);
  };
  const Tensor centered = g.Binary(
      kSubtract, x,
      training ? g.Reduce(Combine::kMean, x, axes, true) : parameter(3));
  const Tensor variance =
      training
          ? g.Reduce(Combine::kMean, g.Activate(centered, kSquare), axes, true)
          : parameter(4);
  const Tensor gain =
      g.Binary(kDivide, parameter(1),
               g.Activate(Linear(g, variance, 1, epsilon), kSqrt));
  return g.Cast(
      g.Binary(kAdd, g.Binary(kMultiply, centered, gain), parameter(2)),
      inputs[0].type);
}

Tensor BatchNormalization(OnnxNode& n) {
  GraphBuilder& g = n.g;
  n.Ignore({"momentum"});  // Only the running statistics depend on it.
  const float epsilon = Float(n, "epsilon", 1e-5);
  const bool training =
      n.Int("training_mode", 0) != 0 || n.Int("is_test", 1) == 0;
  std::vector<Tensor> inputs = n.AllInputs();
  g.Fail(CheckOperator(op::BatchNorm{}, inputs.size()));
  if (!g.status().ok()) return {};
  const Tensor x = inputs[0];
  // Before opset 9, each cell of a sample may be a channel of its own.
  const bool per_cell = n.Int("spatial", 1) == 0 && inputs[1].rank > 1;
  if (per_cell) {
    inputs[0] = g.Reshape(x, {g.SizeOf(x, 0), -1});
    for (Tensor& parameter : std::span(inputs).subspan(1))
      parameter = g.Flat(parameter);
  }
  // NFNet and BiT standardize their weights with a batch norm.
  const bool of_constant = inputs[0].is_constant() && x.rank > 1;
  // Training mode on data is a mistake of the export: samples would influence
  // each other.
  if (training && !of_constant) return n.Unsupported("training_mode");
  n.outputs_are_independent = training;
  const Tensor y =
      of_constant ? NormalizedConstant(g, inputs, epsilon, training)
                  : g.Apply(op::BatchNorm{x.rank > 1 ? 1 : 0, epsilon}, inputs);
  return per_cell ? g.Reshape(y, g.ShapeOf(x)) : y;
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

Tensor LpNormalization(OnnxNode& n) {
  GraphBuilder& g = n.g;
  const Tensor x = n.In(0);
  const int64_t p = n.Int("p", 2);
  if (p != 1 && p != 2) return g.Refuse("p is ", p, ", but must be 1 or 2");
  Tensor norm = g.Reduce(Combine::kSum,
                         g.Activate(Widened(g, x), p == 1 ? kAbs : kSquare),
                         {n.Int("axis", -1)}, true);
  if (p == 2) norm = g.Activate(norm, kSqrt);
  // Zeros stay zeros.
  norm = g.Binary(kMaximum, norm, g.Number(std::numeric_limits<float>::min()));
  return g.Cast(g.Binary(kDivide, x, norm), x.type);
}

Tensor Lrn(OnnxNode& n) {
  return n.g.Apply(op::LocalResponseNorm{.size = n.Int("size", 0),
                                         .alpha = Float(n, "alpha", 1e-4),
                                         .beta = Float(n, "beta", 0.75),
                                         .bias = Float(n, "bias", 1)},
                   {n.In(0)});
}

}  // namespace

std::span<const Converter> MathConverters() {
  static constexpr Converter kConverters[] = {
      {"Abs", Abs},
      {"Mod", Mod},
      {"LpNormalization", LpNormalization},
      {"Sign", Unary<kSign>},
      {"Sin", Unary<kSin>},
      {"Cos", Unary<kCos>},
      {"Tan", Unary<kTan>},
      {"Asin", Unary<kAsin>},
      {"Acos", Unary<kAcos>},
      {"Atan", Unary<kAtan>},
      {"Sinh", Unary<kSinh>},
      {"Cosh", Unary<kCosh>},
      {"Asinh", Unary<kAsinh>},
      {"Acosh", Unary<kAcosh>},
      {"Atanh", Unary<kAtanh>},
      {"Add", Binary<kAdd>},
      {"BatchNormalization", BatchNormalization},
      {"Ceil", Unary<kCeil>},
      {"Celu", Celu},
      {"Clip", Clip},
      {"Div", Binary<kDivide>},
      {"Elu", WithAlpha<kElu>},
      {"Erf", Unary<kErf>},
      {"Exp", Unary<kExp>},
      {"Floor", Unary<kFloor>},
      {"Gelu", Gelu},
      {"GroupNormalization", GroupNormalization},
      {"HardSigmoid", HardSigmoid},
      {"HardSwish", Plain<kHardSwish>},
      {"InstanceNormalization", InstanceNormalization},
      {"LRN", Lrn},
      {"LayerNormalization", LayerNormalization},
      {"LeakyRelu", WithAlpha<kLeakyRelu>},
      {"Log", Unary<kLog>},
      {"LogSoftmax", Softmax<Norm::kLogSoftmax>},
      {"Max", Variadic<kMaximum>},
      {"Mean", Variadic<kAdd>},
      {"Min", Variadic<kMinimum>},
      {"Mish", Mish},
      {"Mul", Binary<kMultiply>},
      {"Neg", Neg},
      {"PRelu", Binary<kPrelu>},
      {"Pow", Binary<kPower>},
      {"RMSNormalization", RmsNormalization},
      {"Reciprocal", Reciprocal},
      {"Relu", Relu},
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
  };
  return kConverters;
}

}  // namespace convd::importer
