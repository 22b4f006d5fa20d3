#include "graph/onnx/qdq.h"

#include <algorithm>
#include <cmath>
#include <functional>
#include <limits>
#include <span>

#include "graph/onnx/layers.h"

namespace convd::importer {
namespace {

using enum ActivationKind;
using enum op::Function;

constexpr double kInfinity = std::numeric_limits<double>::infinity();

bool IsOneNumber(const Tensor& x) {
  return x.is_constant() && x.host->size() == 1;
}

bool IsZeros(const Tensor& x) {
  return x.is_constant() &&
         x.host->data.find_first_not_of('\0') == std::string::npos;
}

bool IsScale(double x) { return std::isnormal(static_cast<float>(x)) && x > 0; }

Tensor Widened(GraphBuilder& g, const Tensor& x) {
  return g.Cast(x, DataType::kFloat32);
}

// A step of a map, which unlike a constant operand takes none of its sources.
Tensor Linear(GraphBuilder& g, const Tensor& x, double scale, double shift) {
  return g.Activate(x, kLinear,
                    {static_cast<float>(scale), static_cast<float>(shift)});
}

// A scale or a zero point, as float32 and lined up with an axis of `x`.
Tensor LinedUp(GraphBuilder& g, const Tensor& parameter, const Tensor& x,
               int64_t axis) {
  const Tensor wide = Widened(g, parameter);
  if (Product(g.ShapeOf(wide)).Is(1)) return g.Reshape(wide, {});
  return g.Along(wide, g.Axis(axis, x.rank), x.rank);
}

// That of a tensor on the device which has an origin with one.
std::optional<Quantizer> QuantizerOf(const Tensor& x) {
  if (!x.origin || x.host || x.origin->stored.type != x.origin->zero.type)
    return std::nullopt;
  return Quantizer::Of(x.origin->scale, x.origin->zero);
}

Tensor FromIntegers(GraphBuilder& g, const Tensor& stored, const Quantizer& q) {
  return Dequantize(
      g, {stored, g.Number(q.scale), g.Number(q.zero, q.type), 0, q.rectifies});
}

// How one output channel of a layer computes in integers.
struct IntegerChannel {
  double scale = 1;   // Of its weights.
  double bias = 0;    // In steps of its sums.
  double factor = 1;  // For the file's integer weights.
};

// Training leaves dead channels, whose weights have so fine a scale that the
// bias would not fit a sum. Those get a coarser one.
IntegerChannel IntegerChannelOf(double scale, double gain, double bias,
                                const Quantizer& input) {
  constexpr double kMostBiasSteps = 0x1p29;
  constexpr double kLeastScale = 1e-30;
  const double own = scale * std::abs(gain);
  const double taken = std::max(
      {own, std::abs(bias) / (input.scale * kMostBiasSteps), kLeastScale});
  // A scale is positive, so the weights take the sign of a gain.
  return {taken, std::nearbyint(bias / (input.scale * taken)),
          (gain < 0 ? -own : own) / taken};
}

// The integers of `w` times their channels' factors. Nothing if one leaves its
// type, or if rounding them could move a sum by over `most_error`.
std::optional<Tensor> Rescaled(GraphBuilder& g, const Tensor& w, int axis,
                               std::span<const IntegerChannel> channels,
                               double most_error) {
  const Tensor& stored = w.origin->stored;
  if (std::ranges::count(channels, 1, &IntegerChannel::factor) ==
      std::ssize(channels))
    return stored;
  const HostTensor& zeros = *w.origin->zero.host;
  const int64_t each =
      axis == 0 ? stored.host->size() / std::ssize(channels) : 1;
  const auto [low, high] = RangeOf(stored.type);
  std::vector<double> errors(channels.size());
  bool fits = true;
  const Tensor rescaled = g.Make(stored.host->desc, [&](int64_t index) {
    const int64_t channel = index / each % std::ssize(channels);
    const double zero = zeros.Number(channel % zeros.size());
    const double exact =
        (stored.host->Number(index) - zero) * channels[channel].factor + zero;
    const double weight = std::nearbyint(exact);
    errors[channel] += std::abs(weight - exact) * channels[channel].scale;
    fits = fits && weight >= low && weight <= high &&
           errors[channel] <= most_error;
    return weight;
  });
  return fits ? std::optional(rescaled) : std::nullopt;
}

// The layer that `start` makes of integer weights, with all else that it needs
// to compute in integers. `axis` of `w` has the output's channels.
std::optional<op::Layer> QuantizedLayer(
    GraphBuilder& g, const Quantizer& input, const Tensor& w, int axis,
    const std::optional<Tensor>& bias, const Quantizer& output,
    const std::function<op::Layer(const Tensor& weights)>& start) {
  // Of an output's step, for any input.
  constexpr double kMostError = 1.0 / 16;
  const int64_t count = w.host->shape()[axis];
  const HostTensor& scales = *w.origin->scale.host;
  std::vector<IntegerChannel> channels;
  for (int64_t i = 0; i < count; ++i) {
    const double gain = output.gains.empty() ? 1 : output.gains[i];
    const double shift = (bias ? bias->host->Number(i) : 0) * gain +
                         (output.shifts.empty() ? 0 : output.shifts[i]);
    channels.push_back(
        IntegerChannelOf(scales.Number(i % scales.size()), gain, shift, input));
    if (!IsScale(channels[i].scale) || !std::isfinite(shift))
      return std::nullopt;
  }
  const std::optional<Tensor> weights = Rescaled(
      g, w, axis, channels, kMostError * output.scale / (255 * input.scale));
  if (!weights) return std::nullopt;
  op::Layer layer = start(*weights);
  layer.quantization = {input.scale, input.zero, output.scale, output.zero};
  if (output.rectifies && output.zero > RangeOf(output.type).first)
    layer.activation = {kRelu};
  const auto constant = [&](DataType type, double IntegerChannel::* field) {
    return g.AsConstant(
        g.Make({type, {count}}, [&](int64_t i) { return channels[i].*field; }));
  };
  layer.Set(Slot::kWeightScales,
            constant(DataType::kFloat32, &IntegerChannel::scale));
  if (!IsZeros(w.origin->zero)) {
    layer.Set(Slot::kWeightZeroPoints,
              g.AsConstant(g.Cast(g.Flat(w.origin->zero), DataType::kInt32)));
  }
  layer.Set(Slot::kBias, constant(DataType::kInt32, &IntegerChannel::bias));
  return layer;
}

// Whether a layer can be of these, with the output's channels on `axis` of `w`.
bool AreIntegerOperands(const Tensor& x, const Tensor& w, int axis,
                        const std::optional<Tensor>& bias,
                        const Quantizer& output) {
  constexpr int64_t kMostTerms = 1 << 14;  // So that no int32 sum overflows.
  const std::optional<Quantizer> input = QuantizerOf(x);
  if (!input || input->type != output.type || !w.origin || !w.is_constant() ||
      w.rank < 2 || w.host->size() == 0)
    return false;
  const Dequantized& origin = *w.origin;
  const int64_t channels = w.host->shape()[axis];
  const auto fits = [&](const Tensor& parameter) {
    return IsOneNumber(parameter) ||
           (parameter.is_constant() && parameter.host->size() == channels &&
            origin.axis == axis);
  };
  return IsQuantized(origin.stored.type) && fits(origin.scale) &&
         fits(origin.zero) && w.host->size() / channels <= kMostTerms &&
         (!bias ||
          (bias->is_constant() && bias->host->shape() == Shape{channels}));
}

std::optional<Tensor> BiasOf(const OnnxNode& n) {
  return n.Has(2) ? std::optional(n.In(2)) : std::nullopt;
}

std::optional<Tensor> QuantizedConv(const OnnxNode& n,
                                    const Quantizer& output) {
  const Tensor x = n.In(0);
  const Tensor w = n.In(1);
  if (!AreIntegerOperands(x, w, 0, BiasOf(n), output)) return std::nullopt;
  const std::optional<op::Layer> layer = QuantizedLayer(
      n.g, *QuantizerOf(x), w, 0, BiasOf(n), output,
      [&](const Tensor& weights) { return StartConvolution(n, weights); });
  if (!layer) return std::nullopt;
  return n.g.Apply(*layer, {x.origin->stored});
}

std::optional<Tensor> QuantizedConcat(const OnnxNode& n,
                                      const Quantizer& output) {
  GraphBuilder& g = n.g;
  std::vector<Tensor> parts = n.AllInputs();
  if (output.rectifies || !std::ranges::all_of(parts, [](const Tensor& x) {
        return QuantizerOf(x).has_value();
      }))
    return std::nullopt;
  for (Tensor& part : parts)
    part = Quantize(g, part, g.Number(output.scale),
                    g.Number(output.zero, output.type));
  return g.Concat(parts, n.Int("axis", 1));
}

// The node's output as integers, where it goes to `output` next.
std::optional<Tensor> InIntegers(const OnnxNode& n, const Quantizer& output) {
  if (n.Is("Conv")) return QuantizedConv(n, output);
  if (n.Is("Add") && n.opset >= 7)
    return QuantizedSum(n.g, n.In(0), n.In(1), output);
  if (n.Is("Concat")) return QuantizedConcat(n, output);
  if (n.Is("MatMul"))
    return QuantizedDense(n, n.In(0), n.In(1), false, std::nullopt, output);
  if (n.Is("Gemm") && n.Real("alpha", 1) == 1 && n.Real("beta", 1) == 1 &&
      n.Int("transA", 0) == 0) {
    return QuantizedDense(n, n.In(0), n.In(1), n.Int("transB", 0) != 0,
                          BiasOf(n), output);
  }
  return std::nullopt;
}

// Whether each element of its output is one of its first input, whatever the
// scale.
bool OnlyPicks(const OnnxNode& n) {
  constexpr auto kTypes = std::to_array<std::string_view>(
      {"DepthToSpace", "Flatten", "GlobalMaxPool", "MaxPool", "Reshape",
       "Slice", "SpaceToDepth", "Split", "Squeeze", "Transpose", "Unsqueeze"});
  if (n.Is("MaxPool") && n.outputs.size() > 1) return false;
  if (!n.Is("Resize")) return std::ranges::count(kTypes, n.type) > 0;
  const auto is = [&](std::string_view name, std::string_view text) {
    return n.Has(name) && n.Read(name)->text == text;
  };
  return (!n.Has("mode") || is("mode", "nearest")) &&
         !is("coordinate_transformation_mode", "tf_crop_and_resize");
}

// Whether it is a Relu or a Clip that changes no element of its input.
bool ClipsNothing(const OnnxNode& n, const Quantizer& input) {
  const auto [low, high] = RangeOf(input.type);
  const double least = n.In(0).origin->rectified
                           ? 0
                           : static_cast<float>(low - input.zero) * input.scale;
  const double most = static_cast<float>(high - input.zero) * input.scale;
  if (n.Is("Relu")) return least >= 0;
  if (!n.Is("Clip") || (n.Has(1) && !IsOneNumber(n.In(1))) ||
      (n.Has(2) && !IsOneNumber(n.In(2))))
    return false;
  return n.Real("min", -kInfinity, 1) <= least &&
         n.Real("max", kInfinity, 2) >= most;
}

}  // namespace

std::optional<Quantizer> Quantizer::Of(const Tensor& scale,
                                       const Tensor& zero) {
  if (!IsOneNumber(scale) || !IsOneNumber(zero) ||
      scale.type != DataType::kFloat32 || !IsQuantized(zero.type) ||
      !IsScale(scale.host->Number(0))) {
    return std::nullopt;
  }
  return Quantizer{zero.type, static_cast<float>(scale.host->Number(0)),
                   static_cast<int32_t>(zero.host->Number(0))};
}

Tensor Dequantize(GraphBuilder& g, const Dequantized& x) {
  Tensor y = Widened(g, x.stored);
  if (const auto q = Quantizer::Of(x.scale, x.zero); q && !y.host) {
    y = Linear(g, q->zero == 0 ? y : Linear(g, y, 1, -q->zero), q->scale, 0);
  } else {
    if (!IsZeros(x.zero))
      y = g.Binary(kSubtract, y, LinedUp(g, x.zero, y, x.axis));
    y = g.Binary(kMultiply, y, LinedUp(g, x.scale, y, x.axis));
  }
  y.origin = std::make_shared<const Dequantized>(x);
  return y;
}

Tensor Quantize(GraphBuilder& g, const Tensor& x, const Tensor& scale,
                const Tensor& zero, int64_t axis) {
  const std::optional<Quantizer> wanted = Quantizer::Of(scale, zero);
  if (const auto own = QuantizerOf(x); own && wanted && own->IsSame(*wanted))
    return x.origin->stored;
  Tensor y = g.Unary(
      kRound, g.Binary(kDivide, Widened(g, x), LinedUp(g, scale, x, axis)));
  if (!IsZeros(zero))
    y = wanted ? Linear(g, y, 1, wanted->zero)
               : g.Binary(kAdd, y, LinedUp(g, zero, x, axis));
  return g.Cast(y, zero.type);
}

// In few enough steps for one pass over the integers.
std::optional<Tensor> QuantizedSum(GraphBuilder& g, const Tensor& a,
                                   const Tensor& b, const Quantizer& output) {
  const std::optional<Quantizer> first = QuantizerOf(a);
  const std::optional<Quantizer> second = QuantizerOf(b);
  if (!first || !second) return std::nullopt;
  const double ratio = double{first->scale} / second->scale;
  const double gain = double{second->scale} / output.scale;
  if (!IsScale(ratio) || !IsScale(gain)) return std::nullopt;
  const Tensor sum = g.Binary(kAdd,
                              Linear(g, Widened(g, a.origin->stored), ratio,
                                     -ratio * first->zero - second->zero),
                              Widened(g, b.origin->stored));
  Tensor y = Linear(g, sum, gain, output.zero);
  if (output.rectifies)
    y = g.Activate(
        y, kClamp,
        {static_cast<float>(output.zero), static_cast<float>(kInfinity)});
  return g.Cast(g.Unary(kRound, y), output.type);
}

std::optional<Tensor> QuantizedDense(const OnnxNode& n, const Tensor& x,
                                     const Tensor& w, bool transposed,
                                     const std::optional<Tensor>& bias,
                                     const Quantizer& output) {
  const int axis = transposed ? 0 : 1;
  if (w.rank != 2 || x.rank < 2 ||
      !AreIntegerOperands(x, w, axis, bias, output))
    return std::nullopt;
  const std::optional<op::Layer> layer = QuantizedLayer(
      n.g, *QuantizerOf(x), w, axis, bias, output, [&](const Tensor& weights) {
        return StartDense(
            n, transposed ? weights : n.g.Transpose(weights, {1, 0}));
      });
  if (!layer) return std::nullopt;
  return OnRows(n.g, *layer, x.origin->stored);
}

std::optional<Tensor> ConvertToIntegers(const OnnxNode& n,
                                        const Quantizer& next) {
  const std::optional<Tensor> y = n.Has(0) && QuantizerOf(*n.inputs[0])
                                      ? InIntegers(n, next)
                                      : std::nullopt;
  return y ? std::optional(FromIntegers(n.g, *y, next)) : std::nullopt;
}

Tensor ConvertKeepingIntegers(const Converter& converter, OnnxNode& n) {
  const std::optional<Quantizer> input =
      n.Has(0) ? QuantizerOf(*n.inputs[0]) : std::nullopt;
  if (!input) return converter.convert(n);
  if (ClipsNothing(n, *input)) return n.In(0);
  if (n.Is("GlobalAveragePool")) {  // The mean reads the integers themselves.
    n.inputs[0] = Widened(n.g, n.In(0).origin->stored);
    return Linear(n.g, Linear(n.g, converter.convert(n), 1, -input->zero),
                  input->scale, 0);
  }
  if (!OnlyPicks(n)) return converter.convert(n);
  Dequantized origin = *n.In(0).origin;
  n.inputs[0] = origin.stored;
  n.outputs.resize(std::max<size_t>(n.outputs.size(), 1));
  const Tensor first = converter.convert(n);
  n.outputs[0] = first;
  for (std::optional<Tensor>& output : n.outputs) {
    if (!output) continue;
    origin.stored = *output;
    output = Dequantize(n.g, origin);
  }
  return *n.outputs[0];
}

}  // namespace convd::importer
