// Converts the operators that have weights or windows.
#include <algorithm>
#include <cmath>
#include <utility>

#include "server/onnx/node.h"

namespace convd::importer {
namespace {

constexpr auto kAdd = v1::ELEMENTWISE_KIND_ADD;
constexpr auto kSubtract = v1::ELEMENTWISE_KIND_SUBTRACT;
constexpr auto kMultiply = v1::ELEMENTWISE_KIND_MULTIPLY;

void Assign(google::protobuf::RepeatedField<int64_t>* field,
            const Shape& list) {
  field->Assign(list.begin(), list.end());
}

// Of a v1::Convolution or a v1::Pool.
template <typename Window>
void ReadWindow(const Node& n, Window& window) {
  Assign(window.mutable_strides(), n.Ints("strides"));
  Assign(window.mutable_dilations(), n.Ints("dilations"));
  const int automatic =
      n.Choice("auto_pad", {"NOTSET", "SAME_UPPER", "SAME_LOWER", "VALID"});
  if (automatic == 1) window.set_padding_mode(v1::PADDING_MODE_SAME);
  if (automatic == 2) window.set_padding_mode(v1::PADDING_MODE_SAME_LOWER);
  const Shape pads = n.Ints("pads");
  if (automatic != 0) {
    if (std::ranges::count(pads, 0) != std::ssize(pads)) {
      n.w.Refuse("it has both auto_pad and pads");
    }
    return;
  }
  const auto middle = pads.begin() + std::ssize(pads) / 2;
  window.mutable_pads_before()->Assign(pads.begin(), middle);
  window.mutable_pads_after()->Assign(middle, pads.end());
}

v1::Node StartConvolution(const Node& n, const Value& weights) {
  v1::Node node;
  v1::Convolution& conv = *node.mutable_layer()->mutable_convolution();
  ReadWindow(n, conv);
  conv.set_groups(n.Int("group", 1));
  n.w.SetTensor(weights, *node.mutable_layer()->mutable_weights());
  const Shape kernel = n.Ints("kernel_shape");
  if (!kernel.empty() && weights.host && weights.rank >= 2) {
    const Shape& shape = weights.host->desc.shape;
    if (kernel != Shape(shape.begin() + 2, shape.end())) {
      n.w.Refuse("kernel_shape is ", ToString(kernel), ", but the weights are ",
                 ToString(shape));
    }
  }
  return node;
}

Value WithBias(const Node& n, const Value& y) {
  return n.Has(2) ? n.w.Binary(kAdd, y, n.w.Along(n.In(2), 1, y.rank)) : y;
}

Value Conv(Node& n) {
  v1::Node node = StartConvolution(n, n.In(1));
  node.mutable_layer()->MergeFrom(n.layer_options);
  return WithBias(n, n.w.Emit(std::move(node), n.In(0)));
}

// With output_shape the padding depends on the input's size. So the layer has
// none and is as long as it can be, and a slice follows.
Value TransposedToShape(const Node& n, v1::Node node) {
  Writer& w = n.w;
  v1::Convolution& conv = *node.mutable_layer()->mutable_convolution();
  const int rank = n.In(0).rank;
  const Shape sizes = n.Ints("output_shape");
  if (std::ssize(sizes) < rank - 2)
    return w.Refuse("output_shape is too short");
  const bool upper = conv.padding_mode() == v1::PADDING_MODE_SAME;
  Shape spare = n.Ints("strides");
  Shape asked = n.Ints("output_padding");
  spare.resize(std::max(rank - 2, 0), 1);
  asked.resize(spare.size());
  conv.clear_padding_mode();
  conv.clear_pads_before();
  conv.clear_pads_after();
  conv.clear_output_padding();
  for (size_t i = 0; i < spare.size(); ++i) {
    conv.add_output_padding(std::max(spare[i] - 1, asked[i]));
    spare[i] = conv.output_padding(static_cast<int>(i)) - asked[i];
  }
  const Value whole = w.Emit(std::move(node), n.In(0));
  Value y = whole;
  Scalars shape = {0, 0};
  for (int axis = 2; axis < rank; ++axis) {
    shape.emplace_back(sizes[sizes.size() - rank + axis]);
    const Scalar excess =
        Compute(SizeOperation::kMaximum,
                w.SizeOf(whole, axis) - static_cast<double>(spare[axis - 2]) -
                    shape[axis],
                0);
    const Scalar start = Compute(
        upper ? SizeOperation::kFloor : SizeOperation::kCeil, excess / 2);
    y = w.Slice(y, axis, start, start + shape[axis]);
  }
  return w.Reshape(y, shape);  // It fails if the layer fell short.
}

Value ConvTranspose(Node& n) {
  v1::Node node = StartConvolution(n, n.In(1));
  node.mutable_layer()->MergeFrom(n.layer_options);
  v1::Convolution& conv = *node.mutable_layer()->mutable_convolution();
  conv.set_transposed(true);
  Assign(conv.mutable_output_padding(), n.Ints("output_padding"));
  if (n.Has("output_shape")) return WithBias(n, TransposedToShape(n, node));
  return WithBias(n, n.w.Emit(std::move(node), n.In(0)));
}

Value QLinearConv(Node& n) {
  Writer& w = n.w;
  if (n.In(7).type != n.In(0).type) {
    return n.Unsupported("an output type other than the input's");
  }
  v1::Node node = StartConvolution(n, n.In(3));
  v1::Layer& layer = *node.mutable_layer();
  const auto zero_point = [&](std::string_view name, size_t input) {
    return static_cast<int32_t>(
        std::clamp<int64_t>(w.Known({n.Real(name, 0, input)})[0], -1000, 1000));
  };
  v1::Quantization& q = *layer.mutable_quantization();
  q.set_input_scale(static_cast<float>(n.Real("x_scale", 0, 1)));
  q.set_input_zero_point(zero_point("x_zero_point", 2));
  q.set_output_scale(static_cast<float>(n.Real("y_scale", 0, 6)));
  q.set_output_zero_point(zero_point("y_zero_point", 7));
  w.SetTensor(w.Reshape(n.In(4), {-1}), *layer.mutable_weight_scales());
  const Value zeros = w.Cast(w.Reshape(n.In(5), {-1}), DataType::kInt32);
  // Tensor cores take only weights without one.
  if (!zeros.host ||
      zeros.host->data.find_first_not_of('\0') != std::string::npos) {
    w.SetTensor(zeros, *layer.mutable_weight_zero_points());
  }
  if (n.Has(8)) w.SetTensor(n.In(8), *layer.mutable_bias());
  return w.Emit(std::move(node), n.In(0));
}

// float32 sums of integers are exact below 2^24. Where a filter could pass
// that, its weights are cut into digits, whose results are added as int32.
Value ConvInteger(Node& n) {
  Writer& w = n.w;
  if (n.compute_float16) return n.Unsupported("compute_float16");
  const auto centered = [&](size_t input) {
    Value x = w.Cast(n.In(input), DataType::kFloat32);
    if (!n.Has(input + 2)) return x;
    const Value zero = w.Cast(n.In(input + 2), DataType::kFloat32);
    return w.Binary(kSubtract, x, w.Along(zero, 0, x.rank));
  };
  const Value x = centered(0);
  const Value weights = centered(1);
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
  Value sum;
  for (int place = 1; place < 256; place *= static_cast<int>(base)) {
    const Value digits =
        w.Zip({weights}, DataType::kFloat32, [&](const Scalars& in) {
          return std::fmod(std::trunc(in[0].number / place), base) * place;
        });
    v1::Node node = StartConvolution(n, digits);
    node.mutable_layer()->set_algorithm("gemm");  // No transform is exact.
    const Value part = w.Cast(w.Emit(std::move(node), x), DataType::kInt32);
    sum = place == 1 ? part : w.Binary(kAdd, sum, part);
  }
  return sum;
}

Value FullyConnected(const Node& n, const Value& x, const Value& weights) {
  v1::Node node;
  *node.mutable_layer() = n.layer_options;
  node.mutable_layer()->mutable_fully_connected();
  n.w.SetTensor(weights, *node.mutable_layer()->mutable_weights());
  return n.w.Emit(std::move(node), x);
}

Value Product(const Node& n, const Value& a, const Value& b) {
  Writer& w = n.w;
  if (b.host && b.rank == 2 && a.rank >= 2) {
    const Value weights = w.Transpose(b, {1, 0});
    if (a.rank == 2) return FullyConnected(n, a, weights);
    Scalars shape = w.ShapeOf(a);
    const Value rows = w.Reshape(a, {-1, shape.back()});
    shape.back() = w.SizeOf(b, 1);
    return w.Reshape(FullyConnected(n, rows, weights), shape);
  }
  v1::Node node;
  node.mutable_op()->mutable_mat_mul();
  const bool vector = a.rank == 1 || b.rank == 1;
  return w.Emit(std::move(node), {a, b}, a.type,
                std::max(a.rank, b.rank) - (vector ? 1 : 0));
}

Value MatMul(Node& n) { return Product(n, n.In(0), n.In(1)); }

Value Gemm(Node& n) {
  Writer& w = n.w;
  if (n.In(0).rank != 2 || n.In(1).rank != 2) {
    return w.Refuse("A and B must have two axes");
  }
  const auto scaled = [&](const Value& x, std::string_view name) {
    const double factor = n.Real(name, 1);
    return factor == 1 ? x : w.Binary(kMultiply, x, w.Number(factor));
  };
  const Value a =
      n.Int("transA", 0) != 0 ? w.Transpose(n.In(0), {1, 0}) : n.In(0);
  const Value b = n.In(1);
  Value y;
  if (n.Int("transB", 0) == 0) {
    y = Product(n, a, b);
  } else {
    y = b.host ? FullyConnected(n, a, b)
               : Product(n, a, w.Transpose(b, {1, 0}));
  }
  y = scaled(y, "alpha");
  if (n.opset < 7) n.Ignore({"broadcast"});  // It only permits what we do.
  // As in BLAS, a beta of 0 leaves C unread, even if it holds a NaN.
  if (n.Real("beta", 1) == 0 || !n.Has(2)) return y;
  return w.Binary(kAdd, y, scaled(n.In(2), "beta"));
}

Value Pool(Node& n) {
  v1::Node node;
  v1::Pool& pool = *node.mutable_op()->mutable_pool();
  pool.set_kind(n.type.ends_with("MaxPool") ? v1::POOL_KIND_MAX
                                            : v1::POOL_KIND_AVERAGE);
  if (!n.type.starts_with("Global")) {
    Assign(pool.mutable_window(), n.Ints("kernel_shape"));
    if (pool.window().empty()) return n.w.Refuse("kernel_shape is missing");
    ReadWindow(n, pool);
    if (n.Int("ceil_mode", 0) != 0) pool.set_rounding(v1::ROUNDING_CEIL);
  }
  if (n.Is("AveragePool")) {
    pool.set_count_padding(n.Int("count_include_pad", 0) != 0);
  } else if (n.Is("MaxPool")) {
    n.outputs_are_independent = true;
    n.Ignore({"storage_order"});  // Of the indices, which are not given.
  }
  return n.w.Emit(std::move(node), n.In(0));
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
