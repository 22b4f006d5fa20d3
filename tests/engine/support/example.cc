#include "tests/engine/support/example.h"

#include <algorithm>
#include <cmath>
#include <limits>
#include <numeric>
#include <random>
#include <utility>

#include "absl/log/check.h"
#include "common/sha256.h"
#include "graph/ops/layer.h"

namespace convd::testing {
namespace {

// Past this many terms in a sample, only some outputs are checked.
constexpr int64_t kMaxCheckedTerms = 30'000'000;
constexpr int64_t kManyOutputs = 256;

std::string_view TextOf(std::span<const std::byte> bytes) {
  return {reinterpret_cast<const char*>(bytes.data()), bytes.size()};
}

// Also resolves "same" into explicit padding.
int64_t OutputSize(Spec& s, int axis) {
  const int64_t window = (s.filter[axis] - 1) * s.dilation[axis] + 1;
  const int64_t step = s.stride[axis];
  if (s.transposed) {
    const int64_t full =
        (s.input[axis] - 1) * step + window + s.output_padding[axis];
    if (!s.same) return full - s.before[axis] - s.after[axis];
    s.before[axis] = std::max<int64_t>(full - s.input[axis] * step, 0) / 2;
    return s.input[axis] * step;
  }
  if (s.same) {
    const int64_t size = (s.input[axis] + step - 1) / step;
    s.before[axis] =
        std::max<int64_t>((size - 1) * step + window - s.input[axis], 0) / 2;
    return size;
  }
  const auto steps = static_cast<double>(s.input[axis] + s.before[axis] +
                                         s.after[axis] - window) /
                     static_cast<double>(step);
  return 1 + static_cast<int64_t>(s.ceil ? std::ceil(steps) : steps);
}

}  // namespace

Dims Unflatten(int64_t index, const Dims& size) {
  return {index / size[2] / size[1] % size[0], index / size[2] % size[1],
          index % size[2]};
}

Example::Example(Spec spec) : spec_(std::move(spec)) {
  const Spec& s = spec_;
  for (int axis = 0; axis < 3; ++axis) output_[axis] = OutputSize(spec_, axis);
  const int64_t filters = s.groups * s.out_channels;
  const auto terms = static_cast<double>(s.in_channels * Volume(s.filter));
  std::mt19937_64 random(s.seed);
  const auto draw = [&](int64_t count, double low, double high, DataType type) {
    std::uniform_real_distribution<double> uniform(low, high);
    std::vector<double> values(count);
    for (double& value : values) value = uniform(random);
    return Decode(Encode(values, type), type);
  };
  const int64_t inputs = s.batch * s.groups * s.in_channels * Volume(s.input);
  const int64_t weights = filters * s.in_channels * Volume(s.filter);
  const int64_t biases = s.bias ? filters : 0;

  if (IsQuantized(s.type)) {
    // Other data than random makes sums too large for float32 to hold exactly.
    const double low = s.type == DataType::kInt8 ? -128 : 0;
    const bool high = s.data != Data::kRandom;
    const auto zero_point = [&](int64_t count) {
      return draw(count, low + (high ? 0 : 100), low + (high ? 9 : 156),
                  s.type);
    };
    x_ = draw(inputs, high ? low + 200 : low - 0.9, low + 255.9, s.type);
    w_ = draw(weights, high ? low + 200 : low - 0.9, low + 255.9, s.type);
    bias_ = draw(biases, -5000, 5000, DataType::kInt32);
    const int64_t count = s.per_channel ? filters : 1;
    scales_ = draw(count, 0.005, 0.01, DataType::kFloat32);
    zero_points_ = s.symmetric ? std::vector(count, 0.0) : zero_point(count);
    const double typical = high ? 400 * terms : 150 * std::sqrt(terms);
    quantization_ = {0.02F, static_cast<int>(zero_point(1)[0]),
                     static_cast<float>(0.02 * 0.0075 * typical),
                     static_cast<int>(zero_point(1)[0])};
    residual_ = draw(s.residual ? output_desc().elements() : 0, low - 0.9,
                     low + 255.9, s.type);
    // It reaches past both ends of the type, or has a floor within it.
    integer_sum_ = {1.3F, 0.6F, static_cast<float>(-0.9 * (low + 128)),
                    static_cast<float>(s.seed % 2 == 0 ? low : low + 60)};
    return;
  }
  const double m = s.magnitude;
  const double spread = 1 / std::sqrt(terms);
  if (s.data == Data::kRandom) {
    x_ = draw(inputs, -m, m, s.type);
    w_ = draw(weights, -2 * spread, 2 * spread, s.type);
  } else if (s.data == Data::kPositive) {
    x_ = draw(inputs, 0, m, s.type);
    w_ = draw(weights, 0, spread, s.type);
  } else if (s.data == Data::kFlat) {
    x_.assign(inputs, draw(1, m / 2, m, s.type)[0]);
    w_.assign(weights, draw(1, 1 / terms, 1 / terms, s.type)[0]);
  } else {
    x_ = draw(inputs, 1000 * m, 1001 * m, s.type);
    w_ = draw(weights, spread / 2, spread, s.type);
    for (size_t i = 1; i < w_.size(); i += 2) w_[i] = -w_[i - 1];
  }
  bias_ = draw(biases, -m / 2, m / 2, s.type);
  residual_ = draw(s.residual ? output_desc().elements() : 0, -m, m, s.type);
  // Powers of two, so that w_ over them is stored exactly.
  scales_.resize(!s.scaled ? 0 : s.per_channel ? filters : 1);
  for (double& scale : scales_)
    scale = std::ldexp(0.5, -static_cast<int>(random() % 3));
}

Shape Example::ShapeOf(int64_t channels, const Dims& space) const {
  Shape shape(space.end() - spec_.rank, space.end());
  shape.insert(spec_.layout == Layout::kNchw ? shape.begin() : shape.end(),
               channels);
  shape.insert(shape.begin(), spec_.batch);
  return shape;
}

TensorDesc Example::input_desc() const {
  return {spec_.type, ShapeOf(spec_.groups * spec_.in_channels, spec_.input)};
}

TensorDesc Example::output_desc() const {
  const int64_t channels = spec_.groups * spec_.out_channels;
  return {spec_.type, spec_.fully_connected ? Shape{spec_.batch, channels}
                                            : ShapeOf(channels, output_)};
}

int64_t Example::StoredIndex(int64_t index, int64_t channels,
                             const Dims& space) const {
  if (spec_.layout == Layout::kNchw) return index;
  const int64_t cells = Volume(space);
  return (index / cells / channels * cells + index % cells) * channels +
         index / cells % channels;
}

std::vector<std::byte> Example::input_bytes() const {
  std::vector<double> stored(x_.size());
  for (int64_t i = 0; i < std::ssize(x_); ++i) {
    stored[StoredIndex(i, spec_.groups * spec_.in_channels, spec_.input)] =
        x_[i];
  }
  return Encode(stored, spec_.type);
}

std::vector<std::byte> Example::residual_bytes() const {
  return Encode(residual_, spec_.type);
}

Layer Example::MakeLayer() const {
  const Spec& s = spec_;
  const auto list = [&](const Dims& dims) {
    return Shape(dims.end() - s.rank, dims.end());
  };
  const int64_t o = s.groups * (s.transposed ? s.in_channels : s.out_channels);
  const int64_t i = s.transposed ? s.out_channels : s.in_channels;
  Shape shape = list(s.filter);
  const bool oihw = s.weight_layout == WeightLayout::kOihw;
  shape.insert(oihw ? shape.begin() : shape.end(), i);
  shape.insert(
      s.weight_layout == WeightLayout::kHwio ? shape.end() : shape.begin(), o);
  Layer layer{.layout = s.layout,
              .activation = s.activation,
              .fast_math = s.fast_math,
              .algorithm = s.algorithm};
  if (s.fully_connected) {
    layer.operation = FullyConnected{oihw ? Layout::kNchw : Layout::kNhwc};
    shape = {o, i * Volume(s.filter)};
  } else {
    layer.operation = Convolution{
        .weight_layout = s.weight_layout,
        .strides = list(s.stride),
        .dilations = list(s.dilation),
        .padding_mode = s.same ? PaddingMode::kSame : PaddingMode::kExplicit,
        .pads_before = s.same ? Shape() : list(s.before),
        .pads_after = s.same ? Shape() : list(s.after),
        .rounding = s.ceil ? Rounding::kCeil : Rounding::kFloor,
        .groups = s.groups,
        .transposed = s.transposed,
        .output_padding = list(s.output_padding)};
  }
  layer.constants[Slot::kWeights] = {s.type, shape};
  if (s.bias) {
    layer.constants[Slot::kBias] = {
        IsQuantized(s.type) ? DataType::kInt32 : s.type, {std::ssize(bias_)}};
  }
  const Shape count = {std::ssize(scales_)};
  if (!scales_.empty())
    layer.constants[Slot::kWeightScales] = {DataType::kFloat32, count};
  if (!IsQuantized(s.type)) return layer;
  layer.quantization = quantization_;
  if (!s.symmetric) {
    layer.constants[Slot::kWeightZeroPoints] = {DataType::kInt32, count};
  }
  return layer;
}

std::vector<double> Example::StoredWeights() const {
  const Spec& s = spec_;
  const int64_t taps = Volume(s.filter);
  const int64_t o_size =
      s.groups * (s.transposed ? s.in_channels : s.out_channels);
  const int64_t i_size = s.transposed ? s.out_channels : s.in_channels;
  std::vector<double> stored(w_.size());
  for (int64_t index = 0; index < std::ssize(w_); ++index) {
    const int64_t tap = index % taps;
    const int64_t channel = index / taps % s.in_channels;
    const int64_t filter = index / taps / s.in_channels;
    const int64_t o = s.transposed
                          ? filter / s.out_channels * s.in_channels + channel
                          : filter;
    const int64_t i = s.transposed ? filter % s.out_channels : channel;
    const std::array<int64_t, 3> by_layout = {(o * i_size + i) * taps + tap,
                                              (o * taps + tap) * i_size + i,
                                              (tap * i_size + i) * o_size + o};
    stored[by_layout[static_cast<int>(s.weight_layout)]] =
        w_[index] / (s.scaled ? scales_[filter % scales_.size()] : 1);
  }
  return stored;
}

std::shared_ptr<const Model> Example::model() const {
  const Layer layer = MakeLayer();
  auto storage = std::make_shared<BySlot<std::vector<std::byte>>>();
  auto model = std::make_shared<Model>();
  Value* input = model->graph.AddInput("x", {});
  model->graph.AddOutput(model->graph.Add(op::Layer{layer}, {input}).output());
  model->storage = storage;
  model->constants.resize(1);
  const std::array values = {StoredWeights(), bias_, scales_, zero_points_};
  for (int slot = 0; slot < kSlotCount; ++slot) {
    const auto& desc = layer.constants.slots[slot];
    if (!desc) continue;
    const auto& bytes =
        storage->slots[slot].emplace(Encode(values[slot], desc->type));
    model->constants[0].slots[slot] = {bytes, Sha256Hex(TextOf(bytes))};
  }
  static int next_id = 0;
  model->id = std::to_string(next_id++) + ":";
  CHECK_OK(ValidateConstants(*model));
  return model;
}

Problem Example::problem() const {
  const absl::StatusOr<Resolved> resolved = Resolve(MakeLayer(), input_desc());
  CHECK_OK(resolved.status());
  CHECK(resolved->output == output_desc())
      << ToString(resolved->output.shape) << " is not "
      << ToString(output_desc().shape);
  Problem problem = resolved->problem;
  problem.residual = spec_.residual;
  problem.add_after_activation = spec_.add_after_activation;
  problem.integer_sum = integer_sum_;
  problem.input_margins = spec_.input_margins;
  problem.output_margins = spec_.output_margins;
  problem.residual_margins = spec_.residual_margins;
  problem.window_bound = spec_.window_bound && !spec_.fast_math;
  return problem;
}

Example::Sum Example::SumAt(int64_t index) const {
  const Spec& s = spec_;
  const int64_t filter = index / Volume(output_) % (s.groups * s.out_channels);
  const int64_t sample = index / Volume(output_) / (s.groups * s.out_channels);
  const int64_t first_plane =
      (sample * s.groups + filter / s.out_channels) * s.in_channels;
  const Dims at = Unflatten(index, output_);
  const double w_zero =
      zero_points_.empty() ? 0 : zero_points_[s.per_channel ? filter : 0];
  const int64_t taps = Volume(s.filter);
  Sum sum;
  for (int64_t tap = 0; tap < taps; ++tap) {
    const Dims t = Unflatten(tap, s.filter);
    int64_t cell = 0;
    bool inside = true;
    for (int axis = 0; axis < 3; ++axis) {
      const int64_t shift = t[axis] * s.dilation[axis] - s.before[axis];
      int64_t source = at[axis] * s.stride[axis] + shift;
      if (s.transposed) {  // Input cell i reaches output i * stride + shift.
        source = (at[axis] - shift) / s.stride[axis];
        inside = inside && source * s.stride[axis] + shift == at[axis];
      }
      inside = inside && source >= 0 && source < s.input[axis];
      cell = cell * s.input[axis] + source;
    }
    for (int64_t c = 0; inside && c < s.in_channels; ++c) {
      const double x = x_[(first_plane + c) * Volume(s.input) + cell];
      sum.brightest = std::max(sum.brightest, std::abs(x));
      const double term =
          (x - quantization_.input_zero_point) *
          (w_[(filter * s.in_channels + c) * taps + tap] - w_zero);
      sum.value += term;
      sum.magnitude += std::abs(term);
    }
  }
  const double bias = s.bias ? bias_[filter] : 0;
  const double residual =
      s.residual
          ? residual_[StoredIndex(index, s.groups * s.out_channels, output_)]
          : 0;
  sum.value += bias;
  (s.add_after_activation || IsQuantized(s.type) ? sum.after : sum.value) +=
      residual;
  sum.added = std::abs(bias) + std::abs(residual);
  sum.magnitude += sum.added;
  return sum;
}

double Example::WindowBound(const Sum& sum, double filter_norm) const {
  using enum ActivationKind;
  const ActivationKind kind = spec_.activation.kind;
  // The contract speaks of the sums, and these activations enlarge no error.
  if (!spec_.window_bound || spec_.fast_math ||
      (kind != kIdentity && kind != kRelu && kind != kLeakyRelu)) {
    return std::numeric_limits<double>::infinity();
  }
  if (sum.brightest == 0 && !spec_.residual && kind != kLeakyRelu) return 0;
  const bool half = spec_.type == DataType::kFloat16;
  const double underflow = half ? 0x1p-24 : 1e-36;
  return (half ? 2e-3 : 1e-4) * (filter_norm * sum.brightest + sum.added) +
         underflow;
}

std::vector<int64_t> Example::CheckedOutputs(int64_t sample) const {
  const int64_t all = spec_.groups * spec_.out_channels * Volume(output_);
  const int64_t most =
      std::max(kMaxCheckedTerms / (spec_.in_channels * Volume(spec_.filter)),
               kManyOutputs);
  std::vector<int64_t> indices(std::min(all, most));
  std::iota(indices.begin(), indices.end(), sample * all);
  if (all > most) {
    std::mt19937_64 random(spec_.seed);
    for (int64_t& index : std::span(indices).subspan(1)) {
      index = sample * all + static_cast<int64_t>(random() % all);
    }
    indices.back() = (sample + 1) * all - 1;
  }
  return indices;
}

double Example::Requantized(const Sum& sum, int64_t channel,
                            double actual) const {
  const double low = spec_.type == DataType::kInt8 ? -128 : 0;
  const double real = sum.value * quantization_.input_scale *
                      scales_[spec_.per_channel ? channel : 0];
  const double own = std::clamp(
      Activated(spec_.activation, real) / quantization_.output_scale +
          quantization_.output_zero_point,
      low, low + 255);
  if (!spec_.residual) return own;
  const auto with_residual = [&](double nudge) {
    const IntegerSum& s = integer_sum_;
    return std::clamp<double>(s.own_gain * std::nearbyint(own + nudge) +
                                  s.residual_gain * sum.after + s.shift,
                              s.low, low + 255);
  };
  return std::clamp(actual, with_residual(-0.001), with_residual(0.001));
}

::testing::AssertionResult Example::Accepts(
    std::span<const std::byte> output) const {
  const std::vector<double> y = Decode(output, spec_.type);
  const int64_t channels = spec_.groups * spec_.out_channels;
  const bool coarse = spec_.type == DataType::kFloat16 || spec_.fast_math;
  std::vector<double> filter_norms(channels);
  for (size_t i = 0; i < w_.size(); ++i) {
    filter_norms[i / (w_.size() / channels)] += std::abs(w_[i]);
  }
  for (int64_t sample = 0; sample < spec_.batch; ++sample) {
    double error = 0;
    double size = 0;
    double magnitude = 0;
    const std::vector<int64_t> indices = CheckedOutputs(sample);
    for (const int64_t index : indices) {
      const Sum sum = SumAt(index);
      const double actual = y[StoredIndex(index, channels, output_)];
      const bool quantized = IsQuantized(spec_.type);
      const int64_t channel = index / Volume(output_) % channels;
      const double expected =
          quantized ? Requantized(sum, channel, actual)
                    : Activated(spec_.activation, sum.value) + sum.after;
      const bool finite = std::isfinite(sum.value) && std::isfinite(actual);
      // The exact requantization is not rounded, so this is within one step.
      const bool right = quantized
                             ? std::abs(actual - expected) <= 0.501
                             : finite || actual == expected ||
                                   (std::isnan(actual) && std::isnan(expected));
      if (!right) {
        return ::testing::AssertionFailure() << "output " << index << " is "
                                             << actual << ", not " << expected;
      }
      if (quantized || !finite) continue;
      if (const double bound = WindowBound(sum, filter_norms[channel]);
          std::abs(actual - expected) > bound) {
        return ::testing::AssertionFailure()
               << "output " << index << " is " << actual << ", not " << expected
               << ": " << std::abs(actual - expected) / bound
               << " times its window's bound";
      }
      error += std::pow(actual - expected, 2);
      size += std::pow(sum.value, 2) + std::pow(sum.after, 2);
      magnitude += std::pow(sum.magnitude, 2);
    }
    const bool may_cancel =
        spec_.data == Data::kEdge || std::ssize(indices) < kManyOutputs;
    // With fast_math the operands are rounded, so cancellation costs more.
    const double floor = spec_.fast_math ? 1e-3 : 1e-6;
    const double bound = (coarse ? 1e-3 : 1e-5) * std::sqrt(size) +
                         (may_cancel ? floor * std::sqrt(magnitude) : 0);
    if (!(std::sqrt(error) <= bound)) {
      return ::testing::AssertionFailure()
             << "sample " << sample << " errs by " << std::sqrt(error / size)
             << " of its norm, " << std::sqrt(error) / bound
             << " times the bound";
    }
  }
  return ::testing::AssertionSuccess();
}

std::ostream& operator<<(std::ostream& stream, const Spec& spec) {
  return stream << ToString(Example(spec).problem()) << " weight_layout "
                << static_cast<int>(spec.weight_layout) << " data "
                << static_cast<int>(spec.data) << " magnitude "
                << spec.magnitude << " seed " << spec.seed;
}

}  // namespace convd::testing
