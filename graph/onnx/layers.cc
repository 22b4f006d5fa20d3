// Converts the operators that have weights or windows.
#include <algorithm>
#include <cmath>
#include <utility>

#include "graph/onnx/onnx_node.h"
#include "graph/ops/layer.h"
#include "graph/ops/mat_mul.h"
#include "graph/ops/pool.h"

namespace convd::importer {
namespace {

using enum op::Function;

// Of a Convolution or an op::Pool.
void ReadWindow(const OnnxNode& n, auto& window) {
  window.strides = n.Ints("strides");
  window.dilations = n.Ints("dilations");
  const int automatic =
      n.Choice("auto_pad", {"NOTSET", "SAME_UPPER", "SAME_LOWER", "VALID"});
  if (automatic == 1) window.padding_mode = PaddingMode::kSame;
  if (automatic == 2) window.padding_mode = PaddingMode::kSameLower;
  const Shape pads = n.Ints("pads");
  if (automatic != 0) {
    if (std::ranges::count(pads, 0) != std::ssize(pads)) {
      n.g.Refuse("it has both auto_pad and pads");
    }
    return;
  }
  const auto middle = pads.begin() + std::ssize(pads) / 2;
  window.pads_before.assign(pads.begin(), middle);
  window.pads_after.assign(middle, pads.end());
}

op::Layer StartConvolution(const OnnxNode& n, const Tensor& weights) {
  op::Layer layer;
  auto& conv = std::get<Convolution>(layer.operation);
  ReadWindow(n, conv);
  conv.groups = n.Int("group", 1);
  layer.Set(Slot::kWeights, n.g.AsConstant(weights));
  const Shape kernel = n.Ints("kernel_shape");
  if (!kernel.empty() && weights.host && weights.rank >= 2) {
    const Shape& shape = weights.host->shape();
    if (kernel != Shape(shape.begin() + 2, shape.end())) {
      n.g.Refuse("kernel_shape is ", ToString(kernel), ", but the weights are ",
                 ToString(shape));
    }
  }
  return layer;
}

Tensor WithBias(const OnnxNode& n, const Tensor& y) {
  return n.Has(2) ? n.g.Binary(kAdd, y, n.g.Along(n.In(2), 1, y.rank)) : y;
}

Tensor Conv(OnnxNode& n) {
  op::Layer layer = StartConvolution(n, n.In(1));
  layer.fast_math = n.fast_math;
  return WithBias(n, n.g.Apply(layer, {n.In(0)}));
}

// With output_shape the padding depends on the input's size. So the layer has
// none and is as long as it can be, and a slice follows.
Tensor TransposedToShape(const OnnxNode& n, op::Layer layer) {
  GraphBuilder& g = n.g;
  auto& conv = std::get<Convolution>(layer.operation);
  const int rank = n.In(0).rank;
  const Shape sizes = n.Ints("output_shape");
  if (std::ssize(sizes) < rank - 2)
    return g.Refuse("output_shape is too short");
  const bool upper = conv.padding_mode == PaddingMode::kSame;
  Shape spare = n.Ints("strides");
  Shape asked = n.Ints("output_padding");
  spare.resize(std::max(rank - 2, 0), 1);
  asked.resize(spare.size());
  conv.padding_mode = PaddingMode::kExplicit;
  conv.pads_before = conv.pads_after = conv.output_padding = {};
  for (size_t i = 0; i < spare.size(); ++i) {
    conv.output_padding.push_back(std::max(spare[i] - 1, asked[i]));
    spare[i] = conv.output_padding[i] - asked[i];
  }
  const Tensor whole = g.Apply(layer, {n.In(0)});
  Tensor y = whole;
  Scalars shape = {0, 0};
  for (int axis = 2; axis < rank; ++axis) {
    shape.emplace_back(sizes[sizes.size() - rank + axis]);
    const Scalar excess =
        Compute(SizeOperation::kMaximum,
                g.SizeOf(whole, axis) - static_cast<double>(spare[axis - 2]) -
                    shape[axis],
                0);
    const Scalar start = Compute(
        upper ? SizeOperation::kFloor : SizeOperation::kCeil, excess / 2);
    y = g.Slice(y, axis, start, start + shape[axis]);
  }
  return g.Reshape(y, shape);  // It fails if the layer fell short.
}

Tensor ConvTranspose(OnnxNode& n) {
  op::Layer layer = StartConvolution(n, n.In(1));
  layer.fast_math = n.fast_math;
  auto& conv = std::get<Convolution>(layer.operation);
  conv.transposed = true;
  conv.output_padding = n.Ints("output_padding");
  if (n.Has("output_shape")) return WithBias(n, TransposedToShape(n, layer));
  return WithBias(n, n.g.Apply(layer, {n.In(0)}));
}

Tensor QLinearConv(OnnxNode& n) {
  GraphBuilder& g = n.g;
  if (n.In(7).type != n.In(0).type) {
    return n.Unsupported("an output type other than the input's");
  }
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

// float32 sums of integers are exact below 2^24. Where a filter could pass
// that, its weights are cut into digits, whose results are added as int32.
Tensor ConvInteger(OnnxNode& n) {
  GraphBuilder& g = n.g;
  if (n.compute_float16) return n.Unsupported("compute_float16");
  const auto centered = [&](size_t input) {
    Tensor x = g.Cast(n.In(input), DataType::kFloat32);
    if (!n.Has(input + 2)) return x;
    const Tensor zero = g.Cast(n.In(input + 2), DataType::kFloat32);
    return g.Binary(kSubtract, x, g.Along(zero, 0, x.rank));
  };
  const Tensor x = centered(0);
  const Tensor weights = centered(1);
  if (!weights.host || weights.rank < 3 || weights.host->data.empty()) {
    return n.Unsupported("a filter that is not a constant of 3 axes or more");
  }
  const TensorDesc& desc = weights.host->desc;
  const int64_t terms = desc.elements() / desc.shape[0];
  double base = 256;
  while ((base - 1) * 255 * static_cast<double>(terms) >= 0x1p24) {
    if (base == 2) return n.Unsupported("a sum of over 65,793 terms");
    base = std::sqrt(base);
  }
  Tensor sum;
  for (int place = 1; place < 256; place *= static_cast<int>(base)) {
    const Tensor digits =
        g.Zip({weights}, DataType::kFloat32, [&](const Scalars& in) {
          return std::fmod(std::trunc(in[0].number / place), base) * place;
        });
    op::Layer layer = StartConvolution(n, digits);
    layer.algorithm = "gemm";  // No transform is exact.
    const Tensor part = g.Cast(g.Apply(layer, {x}), DataType::kInt32);
    sum = place == 1 ? part : g.Binary(kAdd, sum, part);
  }
  return sum;
}

Tensor Dense(const OnnxNode& n, const Tensor& x, const Tensor& weights) {
  op::Layer layer;
  layer.operation = FullyConnected{};
  layer.fast_math = n.fast_math;
  layer.Set(Slot::kWeights, n.g.AsConstant(weights));
  return n.g.Apply(layer, {x});
}

Tensor Product(const OnnxNode& n, const Tensor& a, const Tensor& b) {
  GraphBuilder& g = n.g;
  if (b.host && b.rank == 2 && a.rank >= 2) {
    const Tensor weights = g.Transpose(b, {1, 0});
    if (a.rank == 2) return Dense(n, a, weights);
    Scalars shape = g.ShapeOf(a);
    const Tensor rows = g.Reshape(a, {-1, shape.back()});
    shape.back() = g.SizeOf(b, 1);
    return g.Reshape(Dense(n, rows, weights), shape);
  }
  return g.Apply(op::MatMul{}, {a, b});
}

Tensor MatMul(OnnxNode& n) { return Product(n, n.In(0), n.In(1)); }

Tensor Gemm(OnnxNode& n) {
  GraphBuilder& g = n.g;
  if (n.In(0).rank != 2 || n.In(1).rank != 2) {
    return g.Refuse("A and B must have two axes");
  }
  const auto scaled = [&](const Tensor& x, std::string_view name) {
    const double factor = n.Real(name, 1);
    return factor == 1 ? x : g.Binary(kMultiply, x, g.Number(factor));
  };
  const Tensor a =
      n.Int("transA", 0) != 0 ? g.Transpose(n.In(0), {1, 0}) : n.In(0);
  const Tensor b = n.In(1);
  Tensor y;
  if (n.Int("transB", 0) == 0) {
    y = Product(n, a, b);
  } else {
    y = b.host ? Dense(n, a, b) : Product(n, a, g.Transpose(b, {1, 0}));
  }
  y = scaled(y, "alpha");
  if (n.opset < 7) n.Ignore({"broadcast"});  // It only permits what we do.
  // As in BLAS, a beta of 0 leaves C unread, even if it holds a NaN.
  if (n.Real("beta", 1) == 0 || !n.Has(2)) return y;
  return g.Binary(kAdd, y, scaled(n.In(2), "beta"));
}

Tensor Pool(OnnxNode& n) {
  op::Pool pool{n.type.ends_with("MaxPool") ? op::Pool::Kind::kMax
                                            : op::Pool::Kind::kAverage};
  if (!n.type.starts_with("Global")) {
    pool.window = n.Ints("kernel_shape");
    if (pool.window.empty()) return n.g.Refuse("kernel_shape is missing");
    ReadWindow(n, pool);
    if (n.Int("ceil_mode", 0) != 0) pool.rounding = Rounding::kCeil;
  }
  if (n.Is("AveragePool")) {
    pool.count_padding = n.Int("count_include_pad", 0) != 0;
  } else if (n.Is("MaxPool")) {
    n.outputs_are_independent = true;
    n.Ignore({"storage_order"});  // Of the indices, which are not given.
  }
  return n.g.Apply(pool, {n.In(0)});
}

}  // namespace

std::span<const Converter> LayerConverters() {
  static constexpr Converter kConverters[] = {
      {"AveragePool", Pool},
      {"Conv", Conv},
      {"ConvInteger", ConvInteger},
      {"ConvTranspose", ConvTranspose},
      {"Gemm", Gemm},
      {"GlobalAveragePool", Pool},
      {"GlobalMaxPool", Pool},
      {"MatMul", MatMul},
      {"MaxPool", Pool},
      {"QLinearConv", QLinearConv},
  };
  return kConverters;
}

}  // namespace convd::importer
