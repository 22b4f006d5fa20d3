// Converts the operators on quantized tensors, with those that ONNX Runtime's
// quantizer writes in its own domain.
#include <algorithm>
#include <cmath>
#include <limits>
#include <vector>

#include "graph/onnx/layers.h"
#include "graph/onnx/qdq.h"

namespace convd::importer {
namespace {

using enum ActivationKind;
using enum op::Function;
using Combine = op::Reduction::Kind;

constexpr std::string_view kQLinear = "com.microsoft.QLinear";

DataType OutputType(const OnnxNode& n, DataType otherwise) {
  const int64_t asked = n.Int("output_dtype", 0);
  return asked == 0 ? otherwise : n.g.Keep(TypeOfOnnx(asked));
}

Tensor ZeroPoint(const OnnxNode& n, size_t input, DataType type) {
  return n.Has(input) ? n.In(input) : n.g.Number(0, type);
}

// Input `input` of QuantizeLinear or DequantizeLinear, with a value for each
// cell of its axis if it has one for each block.
Tensor Unblocked(const OnnxNode& n, const Tensor& parameter) {
  GraphBuilder& g = n.g;
  const int64_t block = n.Int("block_size", 0);
  if (block == 0 || parameter.rank == 0) return parameter;
  if (block < 0) return g.Refuse("block_size is ", block);
  const int axis = g.Axis(n.Int("axis", 1), n.In(0).rank);
  return g.Gather(parameter,
                  g.Binary(kDivide, g.Iota(g.SizeOf(n.In(0), axis)),
                           g.Integer(Scalar::Integer(block))),
                  axis);
}

// Counted from the front, if it is valid. A parameter of one element needs
// none.
int AxisOfParameters(const OnnxNode& n) {
  const int64_t axis = n.Int("axis", 1);
  if (n.Int("block_size", 0) != 0) return 0;
  return static_cast<int>(std::clamp<int64_t>(
      axis < 0 ? axis + n.In(0).rank : axis, -2 * kMaxRank, kMaxRank));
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
  return Quantize(n.g, n.In(0), Unblocked(n, n.In(1)),
                  Unblocked(n, ZeroPoint(n, 2, type)), AxisOfParameters(n));
}

Tensor DequantizeLinear(OnnxNode& n) {
  const Tensor x = n.In(0);
  const Tensor y = Dequantize(
      n.g, {x, Unblocked(n, n.In(1)), Unblocked(n, ZeroPoint(n, 2, x.type)),
            AxisOfParameters(n)});
  return n.g.Cast(y, OutputType(n, n.In(1).type));
}

Tensor DynamicQuantizeLinear(OnnxNode& n) {
  GraphBuilder& g = n.g;
  const Tensor x = n.In(0);
  const Tensor low = g.Activate(g.Reduce(Combine::kMin, x, {}), kClamp,
                                {-std::numeric_limits<float>::infinity(), 0});
  const Tensor range = g.Binary(
      kSubtract, g.Activate(g.Reduce(Combine::kMax, x, {}), kRelu), low);
  // All zeros get a scale of 1. 0^range is 1 for them, and otherwise 0.
  const Tensor scale = g.Binary(kAdd, g.Binary(kDivide, range, g.Number(255)),
                                g.Binary(kPower, g.Number(0), range));
  const Tensor zero = Quantize(g, g.Activate(low, kLinear, {-1, 0}), scale,
                               g.Number(0, DataType::kUint8));
  n.outputs = {std::nullopt, scale, zero};
  return Quantize(g, x, scale, zero);
}

Tensor QLinearConv(OnnxNode& n) {
  GraphBuilder& g = n.g;
  if (n.In(7).type != n.In(0).type)
    return n.Unsupported("an output type other than the input's");
  op::Layer layer = StartConvolution(n, n.In(3));
  const auto zero_point = [&](std::string_view name, size_t input) {
    return static_cast<int32_t>(
        std::clamp<int64_t>(g.Known({n.Real(name, 0, input)})[0], -1000, 1000));
  };
  layer.quantization = {static_cast<float>(n.Real("x_scale", 0, 1)),
                        zero_point("x_zero_point", 2),
                        static_cast<float>(n.Real("y_scale", 0, 6)),
                        zero_point("y_zero_point", 7)};
  layer.Set(Slot::kWeightScales, g.AsConstant(g.Reshape(n.In(4), {-1})));
  const Tensor zeros = g.Cast(g.Reshape(n.In(5), {-1}), DataType::kInt32);
  // Tensor cores take only weights without one.
  if (!zeros.host ||
      zeros.host->data.find_first_not_of('\0') != std::string::npos) {
    layer.Set(Slot::kWeightZeroPoints, g.AsConstant(zeros));
  }
  if (n.Has(8)) layer.Set(Slot::kBias, g.AsConstant(n.In(8)));
  return g.Apply(layer, {n.In(0)});
}

// In float32, less input `zero` if there is one, which lines up with `axis`.
Tensor Centered(const OnnxNode& n, size_t input, size_t zero, int axis) {
  GraphBuilder& g = n.g;
  Tensor x = g.Cast(n.In(input), DataType::kFloat32);
  if (!n.Has(zero)) return x;
  const Tensor point = g.Cast(n.In(zero), DataType::kFloat32);
  return g.Binary(
      kSubtract, x,
      point.rank == 1 ? g.Along(point, std::max(axis, 0), x.rank) : point);
}

// Whether no sum of bytes times these weights can reach 2^24. Trained weights
// are mostly small, so that holds for thousands of terms. One sum takes `terms`
// weights, which are `step` apart.
bool HasSmallSums(const Tensor& weights, int64_t terms, int64_t step) {
  if (!weights.is_constant() || weights.host->size() == 0 || terms < 1)
    return false;
  std::vector<double> norms(weights.host->size() / terms);
  for (int64_t index = 0; index < weights.host->size(); ++index) {
    norms[index / (terms * step) * step + index % step] +=
        std::abs(weights.host->Number(index));
  }
  return std::ranges::max(norms) * 255 < 0x1p24;
}

// The int32 that `product` makes of `weights`, in sums of `terms` terms. Where
// the weights are constants, those of one sum are `step` apart.
//
// float32 sums of integers are exact below 2^24. Where they could pass that,
// the weights are cut into digits, whose results are added as int32.
Tensor ExactSums(const OnnxNode& n, const Tensor& weights, const Scalar& terms,
                 int64_t step,
                 const std::function<Tensor(const Tensor&)>& product) {
  GraphBuilder& g = n.g;
  if (n.compute_float16) return n.Unsupported("compute_float16");
  const int64_t count = g.Known({terms})[0];
  if (HasSmallSums(weights, count, step))
    return g.Cast(product(weights), DataType::kInt32);
  double base = 256;
  while ((base - 1) * 255 * static_cast<double>(count) >= 0x1p24) {
    if (base == 2) return n.Unsupported("a sum of over 65,793 terms");
    base = std::sqrt(base);
  }
  Tensor sum;
  Tensor rest = weights;
  for (int place = 1; place < 256; place *= static_cast<int>(base)) {
    const bool is_last = place * base >= 256;
    const Tensor digits =
        is_last ? rest : g.Binary(kRemainder, rest, g.Number(place * base));
    if (!is_last) rest = g.Binary(kSubtract, rest, digits);
    const Tensor part = g.Cast(product(digits), DataType::kInt32);
    sum = place == 1 ? part : g.Binary(kAdd, sum, part);
  }
  return sum;
}

Tensor ConvInteger(OnnxNode& n) {
  GraphBuilder& g = n.g;
  const Tensor x = Centered(n, 0, 2, 0);
  const Tensor weights = Centered(n, 1, 3, 0);
  if (!weights.host || weights.rank < 3 || weights.host->data.empty()) {
    return n.Unsupported("a filter that is not a constant of 3 axes or more");
  }
  const Scalars shape = g.ShapeOf(weights);
  return ExactSums(n, weights, Product(std::span(shape).subspan(1)), 1,
                   [&](const Tensor& digits) {
                     op::Layer layer = StartConvolution(n, digits);
                     layer.algorithm = "gemm";  // No transform is exact.
                     return g.Apply(layer, {x});
                   });
}

// Of input 0 and input `second`, whose zero points are those inputs.
Tensor IntegerProduct(OnnxNode& n, size_t second, size_t first_zero,
                      size_t second_zero) {
  n.fast_math = false;
  const Tensor a = Centered(n, 0, first_zero, n.In(0).rank - 2);
  const Tensor b = Centered(n, second, second_zero, n.In(second).rank - 1);
  const Scalar terms = n.g.SizeOf(b, std::max(b.rank - 2, 0));
  const int64_t columns =
      b.is_constant() && b.rank > 1 ? b.host->shape().back() : 1;
  return ExactSums(
      n, b, terms.known() ? terms : 0x1p16, columns,
      [&](const Tensor& digits) { return MatrixProduct(n, a, digits); });
}

Tensor MatMulInteger(OnnxNode& n) { return IntegerProduct(n, 1, 2, 3); }

// Of a tensor, its scale and its zero point, from input `first` on.
Tensor DequantizeFrom(const OnnxNode& n, size_t first, int axis = 0) {
  return Dequantize(n.g, {n.In(first), n.In(first + 1),
                          ZeroPoint(n, first + 2, n.In(first).type), axis});
}

// The output's scale and zero point are the inputs from `first` on.
Tensor QuantizeFor(const OnnxNode& n, const Tensor& y, size_t first,
                   DataType type) {
  return Quantize(n.g, y, n.In(first), ZeroPoint(n, first + 1, type));
}
std::optional<Quantizer> QuantizerFrom(const OnnxNode& n, size_t first) {
  return Quantizer::Of(n.In(first), ZeroPoint(n, first + 1, n.In(0).type));
}

Tensor QLinearMatMul(OnnxNode& n) {
  GraphBuilder& g = n.g;
  if (const auto output = QuantizerFrom(n, 6); output && n.In(3).rank == 2) {
    if (auto y =
            QuantizedDense(n, DequantizeFrom(n, 0), DequantizeFrom(n, 3, 1),
                           false, std::nullopt, *output))
      return *y;
  }
  const auto wide = [&](const Tensor& x) {
    return g.Cast(x, DataType::kFloat32);
  };
  const Tensor of_rows = n.In(1).rank == 1 ? g.Along(n.In(1), 0, 2) : n.In(1);
  const Tensor scales = g.Binary(kMultiply, wide(of_rows), wide(n.In(4)));
  return QuantizeFor(
      n, g.Binary(kMultiply, wide(IntegerProduct(n, 3, 2, 5)), scales), 6,
      n.In(0).type);
}

Tensor QGemm(OnnxNode& n) {
  GraphBuilder& g = n.g;
  const bool transposed = n.Int("transB", 0) != 0;
  Tensor a = DequantizeFrom(n, 0);
  const Tensor b = DequantizeFrom(n, 3, transposed ? 0 : 1);
  if (n.Int("transA", 0) != 0) a = g.Transpose(a, {1, 0});
  std::optional<Tensor> bias;
  if (n.Has(6))
    bias = g.Binary(kMultiply, g.Cast(n.In(6), DataType::kFloat32),
                    g.Binary(kMultiply, n.In(1), n.In(4)));
  const double alpha = n.Real("alpha", 1);
  if (const auto output =
          n.Has(7) && alpha == 1 ? QuantizerFrom(n, 7) : std::nullopt) {
    if (auto y = QuantizedDense(n, a, b, transposed, bias, *output)) return *y;
  }
  Tensor y = MatrixProduct(n, a, transposed ? g.Transpose(b, {1, 0}) : b);
  if (bias) y = g.Binary(kAdd, y, *bias);
  y = g.Binary(kMultiply, y, g.Number(alpha));
  return n.Has(7) ? QuantizeFor(n, y, 7, n.In(0).type) : y;
}

template <op::Function kKind>
Tensor QLinearBinary(OnnxNode& n) {
  const Tensor a = DequantizeFrom(n, 0);
  const Tensor b = DequantizeFrom(n, 3);
  if (const auto output = kKind == kAdd ? QuantizerFrom(n, 6) : std::nullopt) {
    if (auto y = QuantizedSum(n.g, a, b, *output)) return *y;
  }
  return QuantizeFor(n, n.g.Binary(kKind, a, b), 6, n.In(0).type);
}

// ONNX's operator of the same name, between a dequantization and a
// quantization.
Tensor QLinearUnary(OnnxNode& n) {
  if (n.Int("channels_last", 0) != 0) return n.Unsupported("channels_last");
  const Tensor scale = n.In(3);
  const Tensor zero = ZeroPoint(n, 4, n.In(0).type);
  n.inputs = {DequantizeFrom(n, 0)};
  n.type.remove_prefix(kQLinear.size());
  n.opset = n.Int("opset", n.opset);
  return Quantize(n.g, FindConverter(n.type)->convert(n), scale, zero);
}

Tensor QLinearConcat(OnnxNode& n) {
  std::vector<Tensor> parts;
  for (size_t first = 2; first < n.inputs.size(); first += 3)
    parts.push_back(
        QuantizeFor(n, DequantizeFrom(n, first), 0, n.In(first).type));
  return n.g.Concat(parts, n.Int("axis", 1));
}

}  // namespace

std::span<const Converter> QuantizationConverters() {
  static constexpr Converter kConverters[] = {
      {"ConvInteger", ConvInteger},
      {"DequantizeLinear", DequantizeLinear},
      {"DynamicQuantizeLinear", DynamicQuantizeLinear},
      {"MatMulInteger", MatMulInteger},
      {"QLinearConv", QLinearConv},
      {"QLinearMatMul", QLinearMatMul},
      {"QuantizeLinear", QuantizeLinear},
      {"com.microsoft.DequantizeLinear", DequantizeLinear},
      {"com.microsoft.QGemm", QGemm},
      {"com.microsoft.QLinearAdd", QLinearBinary<kAdd>},
      {"com.microsoft.QLinearAveragePool", QLinearUnary},
      {"com.microsoft.QLinearConcat", QLinearConcat},
      {"com.microsoft.QLinearGlobalAveragePool", QLinearUnary},
      {"com.microsoft.QLinearLeakyRelu", QLinearUnary},
      {"com.microsoft.QLinearMul", QLinearBinary<kMultiply>},
      {"com.microsoft.QLinearSigmoid", QLinearUnary},
      {"com.microsoft.QLinearSoftmax", QLinearUnary},
      {"com.microsoft.QuantizeLinear", QuantizeLinear},
  };
  return kConverters;
}

}  // namespace convd::importer
