// Shape arithmetic: a layer and an input shape, resolved to one general form.
#ifndef CONVD_COMMON_PROBLEM_H_
#define CONVD_COMMON_PROBLEM_H_

#include <array>
#include <cstdint>
#include <optional>
#include <string>

#include "absl/status/statusor.h"
#include "common/layer.h"

namespace convd {

// Depth, height, width. Axes that a layer lacks lead, with size 1.
using Dims = std::array<int64_t, 3>;
inline constexpr int kDepth = 0;
inline constexpr int kHeight = 1;
inline constexpr int kWidth = 2;
inline constexpr Dims kOnes = {1, 1, 1};

inline int64_t Volume(const Dims& dims) { return dims[0] * dims[1] * dims[2]; }

// Where a weight stands in the tensor that the user sent, in elements:
//   offset + g * group + o * out + (i / in_block) * in_outer
//          + (i % in_block) * in + dot(tap, taps)
// Negative tap strides flip a transposed layer's filter. in_block permutes the
// columns of a fully connected layer.
struct WeightStrides {
  int64_t offset = 0;
  int64_t group = 0;
  int64_t out = 0;
  int64_t in = 0;
  int64_t in_block = 1;
  int64_t in_outer = 0;
  Dims taps = {};
};

// A tensor whose channels come last may be a range of the channels of a wider
// one, such as a concatenation. These count the channels on either side of it.
// They, and its own, must fill whole runs of kMarginBytes.
struct Margins {
  int64_t before = 0;
  int64_t after = 0;

  int64_t total() const { return before + after; }
  // Where element `index` of the dense tensor lies.
  int64_t Place(int64_t index, int64_t channels) const {
    return before + index + index / channels * total();
  }
};
inline constexpr int kMarginBytes = 16;

// How a quantized layer adds a residual r to the integers y that it would
// otherwise give: max(own_gain * y + residual_gain * r + shift, low), which is
// rounded and saturated as y was.
struct IntegerSum {
  float own_gain = 0;
  float residual_gain = 0;
  float shift = 0;
  float low = 0;
};

// Every layer is a grouped 3-D cross-correlation. On each axis, output o and
// tap t read cell o * stride + t * dilation - pad of the input with
// upsample - 1 zeros between its cells; all that lies outside is zero too.
// So a transposed convolution is stride 1 over an upsampled input, and a fully
// connected layer is a 1x1 filter on one position.
struct Problem {
  int64_t batch = 1;
  int64_t groups = 1;
  int64_t in_channels = 1;   // Of one group.
  int64_t out_channels = 1;  // Of one group.
  Dims input = kOnes;
  Dims output = kOnes;
  Dims filter = kOnes;
  Dims stride = kOnes;
  Dims dilation = kOnes;
  Dims upsample = kOnes;
  Dims pad = {};  // Before. May be negative.
  Layout layout = Layout::kNchw;
  DataType type = DataType::kFloat32;  // Of input and output.

  DataType weight_type = DataType::kFloat32;
  WeightLayout weight_layout = WeightLayout::kOihw;
  bool transposed = false;
  // Above 1: feature i is column (i % n) * (in_channels / n) + i / n.
  int64_t feature_block = 1;
  std::optional<DataType> bias_type;
  int64_t scale_count = 0;       // 0, 1 or all output channels.
  int64_t zero_point_count = 0;  // The same.

  // A second input, of the output's shape and type, is added. A quantized layer
  // does that last of all, as `integer_sum` says.
  bool residual = false;
  bool add_after_activation = false;
  IntegerSum integer_sum;
  Margins input_margins;
  Margins output_margins;  // No plan may write them.
  Margins residual_margins;
  Activation activation;
  std::optional<Quantization> quantization;
  bool fast_math = false;
  // Whether each output must be as accurate as its own window allows: the
  // accuracy contract's second bound.
  bool window_bound = true;

  int64_t taps() const { return Volume(filter); }
  int64_t terms() const { return taps() * in_channels; }  // In each sum.
  int64_t positions() const { return batch * Volume(output); }
  int64_t all_in_channels() const { return groups * in_channels; }
  int64_t all_out_channels() const { return groups * out_channels; }
  int64_t input_elements() const {
    return batch * all_in_channels() * Volume(input);
  }
  int64_t output_elements() const { return positions() * all_out_channels(); }
  int64_t weight_elements() const { return all_out_channels() * terms(); }
  // Of the buffers, with their margins.
  int64_t input_bytes() const {
    return batch * Volume(input) * (all_in_channels() + input_margins.total()) *
           SizeOf(type);
  }
  int64_t output_bytes() const { return BytesOfOutputWith(output_margins); }
  int64_t residual_bytes() const { return BytesOfOutputWith(residual_margins); }
  int64_t BytesOfOutputWith(const Margins& margins) const {
    return positions() * (all_out_channels() + margins.total()) * SizeOf(type);
  }
  // Whether float sums are multiplied by a scale for each channel.
  bool scales_floats() const { return scale_count > 0 && !quantization; }
  // The extent of the dilated filter.
  int64_t window(int axis) const {
    return (filter[axis] - 1) * dilation[axis] + 1;
  }
  double flops() const {
    return 2 * static_cast<double>(output_elements()) *
           static_cast<double>(terms());
  }
  WeightStrides weight_strides() const;
};

// Names all that can change which plan is fastest. Parameter values (scales,
// clamp bounds) are left out.
std::string ToString(const Problem& problem);

// A weight tensor's sizes, whatever its layout.
struct FilterShape {
  int rank = 0;  // Spatial axes; 0 for a fully connected layer.
  int64_t all_in_channels = 0;
  int64_t all_out_channels = 0;
  Dims filter = kOnes;
};

// Needs weights of a valid rank, and a group count within its limit.
FilterShape FilterShapeOf(const Layer& layer);

// The part of a valid layer's problem that no input changes.
Problem ProblemOf(const Layer& layer);

struct Resolved {
  Problem problem;
  TensorDesc output;
};

// Checks `input` against a layer that ValidateLayer accepts.
absl::StatusOr<Resolved> Resolve(const Layer& layer, const TensorDesc& input);

}  // namespace convd

#endif  // CONVD_COMMON_PROBLEM_H_
