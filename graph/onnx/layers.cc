// Converts the operators that have weights or windows.
#include "graph/onnx/layers.h"

#include <algorithm>
#include <cmath>
#include <utility>

#include "graph/onnx/onnx_node.h"
#include "graph/onnx/windows.h"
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
  const AutoPad automatic = AutoPadOf(n);
  if (automatic == AutoPad::kSameUpper)
    window.padding_mode = PaddingMode::kSame;
  if (automatic == AutoPad::kSameLower)
    window.padding_mode = PaddingMode::kSameLower;
  const Shape pads = n.Ints("pads");
  if (automatic != AutoPad::kNotSet) {
    if (std::ranges::count(pads, 0) != std::ssize(pads)) {
      n.g.Refuse("it has both auto_pad and pads");
    }
    return;
  }
  const auto middle = pads.begin() + std::ssize(pads) / 2;
  window.pads_before.assign(pads.begin(), middle);
  window.pads_after.assign(middle, pads.end());
}

Tensor WithBias(const OnnxNode& n, const Tensor& y) {
  GraphBuilder& g = n.g;
  if (!n.Has(2)) return y;
  const Scalar count = Product(g.ShapeOf(n.In(2)));
  const Scalar channels = g.SizeOf(y, 1);
  if (count.known() && channels.known() && count != channels && !count.Is(1)) {
    // PyTorch's exporter, as it optimizes, may give two layers that read one
    // tensor the same bias.
    return g.Refuse("its bias has ", count.number, " elements for ",
                    channels.number,
                    " channels; if the file is from PyTorch, export it with "
                    "optimize=False");
  }
  return g.Binary(kAdd, y, g.Along(n.In(2), 1, y.rank));
}

Tensor Conv(OnnxNode& n) {
  if (!n.In(1).is_constant()) return WithBias(n, ConvolveByProduct(n));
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
  if (!n.In(1).is_constant()) return WithBias(n, ConvolveByProduct(n));
  op::Layer layer = StartConvolution(n, n.In(1));
  layer.fast_math = n.fast_math;
  auto& conv = std::get<Convolution>(layer.operation);
  conv.transposed = true;
  conv.output_padding = n.Ints("output_padding");
  if (n.Has("output_shape")) return WithBias(n, TransposedToShape(n, layer));
  return WithBias(n, n.g.Apply(layer, {n.In(0)}));
}

Tensor MatMul(OnnxNode& n) { return MatrixProduct(n, n.In(0), n.In(1)); }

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
    y = MatrixProduct(n, a, b);
  } else {
    y = b.host && IsReal(b.type) ? OnRows(g, StartDense(n, b), a)
                                 : MatrixProduct(n, a, g.Transpose(b, {1, 0}));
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
    n.Ignore({"storage_order"});  // Only the indices depend on it.
  }
  Tensor y = n.g.Apply(pool, {n.In(0)});
  if (n.Is("MaxPool") && n.IsRead(1))
    n.outputs[1] = IndicesOfMaxima(n, pool, y);
  return y;
}

}  // namespace

AutoPad AutoPadOf(const OnnxNode& n) {
  return static_cast<AutoPad>(
      n.Choice("auto_pad", {"NOTSET", "SAME_UPPER", "SAME_LOWER", "VALID"}));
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

op::Layer StartDense(const OnnxNode& n, const Tensor& weights) {
  op::Layer layer;
  layer.operation = FullyConnected{};
  layer.fast_math = n.fast_math && IsReal(weights.type);
  layer.Set(Slot::kWeights, n.g.AsConstant(weights));
  return layer;
}

Tensor OnRows(GraphBuilder& g, const op::Layer& dense, const Tensor& x) {
  if (x.rank == 2) return g.Apply(dense, {x});
  Tensor y = g.Apply(dense, {g.Reshape(x, {-1, g.SizeOf(x, x.rank - 1)})});
  if (!g.status().ok()) return y;
  Scalars shape = g.ShapeOf(x);
  shape.back() = g.SizeOf(y, 1);
  return g.Reshape(y, shape);
}

Tensor MatrixProduct(const OnnxNode& n, const Tensor& a, const Tensor& b) {
  GraphBuilder& g = n.g;
  if (!IsReal(a.type) && a.rank >= 2 && b.rank >= 2) {
    const Tensor terms =
        g.Binary(kMultiply, g.Unsqueeze(a, a.rank), g.Unsqueeze(b, b.rank - 2));
    return g.Reduce(op::Reduction::Kind::kSum, terms, {-2});
  }
  if (b.host && b.host->formulas.empty() && b.host->size() > 0 && b.rank == 2 &&
      a.rank >= 2 && !a.host) {
    return OnRows(g, StartDense(n, g.Transpose(b, {1, 0})), a);
  }
  return g.Apply(op::MatMul{}, {a, b});
}

std::span<const Converter> LayerConverters() {
  static constexpr Converter kConverters[] = {
      {"AveragePool", Pool},
      {"Conv", Conv},
      {"ConvTranspose", ConvTranspose},
      {"Gemm", Gemm},
      {"GlobalAveragePool", Pool},
      {"GlobalMaxPool", Pool},
      {"MatMul", MatMul},
      {"MaxPool", Pool},
  };
  return kConverters;
}

}  // namespace convd::importer
