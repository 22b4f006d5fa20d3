// Converts the discrete Fourier transforms, as products with a matrix. That is
// computed at load, or else by the device, once for each shape.
#include <numbers>
#include <numeric>

#include "graph/onnx/onnx_node.h"
#include "graph/ops/mat_mul.h"

namespace convd::importer {
namespace {

using enum op::Function;

// The matrix takes up to 256 MiB, and the integers that make it twice that.
constexpr int kLongestTransform = 4096;

struct Transform {
  // The number of samples in the signal. The input is cut or padded to suit it.
  Scalar length;
  bool inverse = false;
  // The signal is real, and its spectrum has only the lower half of its bins.
  bool one_sided = false;

  Scalar half() const { return Compute(SizeOperation::kFloor, length / 2) + 1; }
  Scalar inputs() const { return one_sided && inverse ? half() : length; }
  Scalar outputs() const { return one_sided && !inverse ? half() : length; }
  int output_parts() const { return one_sided && inverse ? 1 : 2; }
};

// The cosine of `steps` / `length` right angles. They are reduced as integers,
// so that each zero is exact.
Tensor Cosine(GraphBuilder& g, const Tensor& steps, const Scalar& length) {
  const auto right_angles = [&](double count) {
    return g.Integer(length * count);
  };
  const Tensor turned = g.Binary(kModulo, steps, right_angles(4));
  const Tensor complement =
      g.Binary(kMaximum, g.Binary(kSubtract, right_angles(1), turned),
               g.Binary(kSubtract, turned, right_angles(3)));
  return g.Unary(kSin,
                 g.Binary(kMultiply, g.Cast(complement, DataType::kFloat32),
                          g.Number(Scalar(std::numbers::pi / 2) / length)));
}

// [inputs, parts, outputs, parts], where the parts are real and imaginary.
Tensor MatrixOf(GraphBuilder& g, const Transform& t, const Scalar& inputs,
                const Scalar& parts) {
  const Tensor input = g.Along(g.Iota(inputs), 0, 4);
  const Tensor output = g.Along(g.Iota(t.outputs(), t.inverse ? -4 : 4), 2, 4);
  // An imaginary part is a right angle away from the real one.
  const Tensor phase = g.Binary(kSubtract, g.Iota(t.output_parts(), t.length),
                                g.Along(g.Iota(parts, t.length), 1, 4));
  Tensor matrix = Cosine(
      g, g.Binary(kAdd, g.Binary(kMultiply, input, output), phase), t.length);
  if (!t.inverse) return matrix;
  Tensor gain = g.Number(Scalar(1) / t.length);
  if (t.one_sided) {
    // Each bin stands for its mirror image too, unless that is the bin itself.
    const Tensor apart =
        g.Binary(kModulo, g.Binary(kAdd, input, input), g.Integer(t.length));
    const Tensor bins =
        g.Binary(kAdd, g.Binary(kMinimum, apart, g.Integer(1)), g.Integer(1));
    gain = g.Binary(kMultiply, g.Cast(bins, DataType::kFloat32), gain);
  }
  return g.Binary(kMultiply, matrix, gain);
}

// Of `x`, which is [..., inputs, parts]. It is no layer, so that it stays in
// float32: a spectrum has too wide a range for float16.
Tensor Transformed(const OnnxNode& n, const Transform& t, Tensor x) {
  GraphBuilder& g = n.g;
  if (!g.status().ok()) return {};
  const int axis = x.rank - 2;
  const Scalar parts = g.SizeOf(x, axis + 1);
  if (!parts.Is(2) && !parts.Is(1))
    return g.Refuse("the last axis must have a fixed size of 1 or 2");
  if (t.one_sided && !parts.Is(t.inverse ? 2 : 1))
    return g.Refuse("onesided needs a real signal and a complex spectrum");
  if (t.length.known() && t.length.number < 1)
    return g.Refuse("its length must be at least 1");
  if (t.length.known() && t.length.number > kLongestTransform)
    return n.Unsupported(absl::StrCat("a length of over ", kLongestTransform));
  const DataType type = x.type;
  x = g.Slice(g.Cast(x, DataType::kFloat32), axis, 0, t.inputs());
  const Scalar inputs = g.SizeOf(x, axis);
  const Tensor matrix =
      g.Reshape(MatrixOf(g, t, inputs, parts), {inputs * parts, -1});
  Scalars shape(axis, 0);
  shape.push_back(inputs * parts);
  const Tensor y = g.Apply(op::MatMul{}, {g.Reshape(x, shape), matrix});
  shape.back() = t.outputs();
  shape.emplace_back(t.output_parts());
  return g.Cast(g.Reshape(y, shape), type);
}

Tensor Dft(OnnxNode& n) {
  GraphBuilder& g = n.g;
  const Tensor x = n.In(0);
  const int axis =
      g.Axis(g.Known({n.Real("axis", n.opset < 20 ? 1 : -2, 2)})[0], x.rank);
  if (axis > x.rank - 2) return g.Refuse("axis must not be the last one");
  Transform t{.length = g.SizeOf(x, axis),
              .inverse = n.Int("inverse", 0) != 0,
              .one_sided = n.Int("onesided", 0) != 0};
  if (t.inverse && t.one_sided) t.length = (t.length - 1) * 2;
  if (n.Has(1)) t.length = n.One("dft_length", 1);
  Shape order(x.rank);
  std::iota(order.begin(), order.end(), 0);
  std::swap(order[axis], order[x.rank - 2]);
  return g.Transpose(Transformed(n, t, g.Transpose(x, order)), order);
}

Tensor Stft(OnnxNode& n) {
  GraphBuilder& g = n.g;
  // PyTorch leaves out the last axis of a real signal.
  const Tensor x = n.In(0).rank == 2 ? g.Unsqueeze(n.In(0), 2) : n.In(0);
  if (x.rank != 3) return g.Refuse("the signal must have three axes");
  if (!n.Has(2) && !n.Has(3))
    return g.Refuse("it needs a window or a frame_length");
  const Scalar step = n.One("frame_step", 1);
  if (step.known() && step.number < 1)
    return g.Refuse("frame_step must be at least 1");
  const Transform t{
      .length = n.Has(3) ? n.One("frame_length", 3) : g.SizeOf(n.In(2), 0),
      .one_sided = n.Int("onesided", 1) != 0};
  const Scalar count = AtLeastZero(
      Compute(SizeOperation::kFloor, (g.SizeOf(x, 1) - t.length) / step) + 1);
  Tensor frames = g.Gather(
      x, g.Binary(kAdd, g.Along(g.Iota(count, step), 0, 2), g.Iota(t.length)),
      1);
  if (n.Has(2))
    frames = g.Binary(kMultiply, frames, g.Reshape(n.In(2), {t.length, 1}));
  return Transformed(n, t, frames);
}

}  // namespace

std::span<const Converter> FourierConverters() {
  static constexpr Converter kConverters[] = {{"DFT", Dft}, {"STFT", Stft}};
  return kConverters;
}

}  // namespace convd::importer
