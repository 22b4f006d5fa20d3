#include "common/problem.h"

#include <algorithm>
#include <span>
#include <string_view>
#include <vector>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "common/invalid.h"
#include "common/status_macros.h"
#include "common/value_limit.h"

namespace convd {
namespace {

// Kernels add a coordinate, a padding and a window in 32 bits.
constexpr int64_t kMaxExtent = int64_t{1} << 30;

constexpr std::array<std::string_view, 3> kAxisNames = {"depth", "height",
                                                        "width"};

Dims Widen(std::span<const int64_t> values, int64_t fill) {
  Dims dims = {fill, fill, fill};
  std::ranges::copy_backward(values, dims.end());
  return dims;
}

absl::Status CheckInputType(const Layer& layer, DataType type) {
  const bool quantized = layer.quantization.has_value();
  if (quantized ? !IsQuantized(type) : !IsFloat(type)) {
    return Invalid("input.dtype is ", Name(type), ", but a layer with ",
                   Name(layer.constants[Slot::kWeights]->type),
                   " weights takes ",
                   quantized ? "int8 or uint8" : "float32 or float16");
  }
  if (!quantized) return absl::OkStatus();
  const int low = type == DataType::kInt8 ? -128 : 0;
  for (const auto& [field, value] :
       {std::pair{"input", layer.quantization->input_zero_point},
        std::pair{"output", layer.quantization->output_zero_point}}) {
    if (value < low || value > low + 255) {
      return Invalid("quantization.", field, "_zero_point is ", value, ", but ",
                     Name(type), " holds ", low, " to ", low + 255);
    }
  }
  return absl::OkStatus();
}

// Sets pad and output on one axis.
absl::Status ResolveAxis(const Convolution& conv, int axis, Problem& p) {
  const int64_t input = p.input[axis];
  const int64_t window = p.window(axis);
  const int64_t step = Widen(conv.strides, 1)[axis];
  const bool same = conv.padding_mode != PaddingMode::kExplicit;
  const int odd_cell = conv.padding_mode == PaddingMode::kSameLower ? 1 : 0;
  int64_t before = Widen(conv.pads_before, 0)[axis];
  int64_t both = before + Widen(conv.pads_after, 0)[axis];
  int64_t extent = 0;
  if (conv.transposed) {
    extent = (input - 1) * step + window + Widen(conv.output_padding, 0)[axis];
    if (same) {
      both = extent - input * step;
      before = (std::max<int64_t>(both, 0) + odd_cell) / 2;
    }
    if (extent <= both) {
      return Invalid("padding removes ", both, " cells of the output's ",
                     kAxisNames[axis], ", but it has only ", extent);
    }
    p.output[axis] = extent - both;
    p.pad[axis] = window - 1 - before;
  } else {
    if (same) {
      both = std::max<int64_t>((input - 1) / step * step + window - input, 0);
      before = (both + odd_cell) / 2;
    }
    extent = input + both;
    if (extent < window) {
      return Invalid("the filter's ", kAxisNames[axis], " is ", window,
                     " with dilation, which is larger than the padded input's ",
                     extent);
    }
    const bool ceil = conv.rounding == Rounding::kCeil && !same;
    p.output[axis] = (extent - window + (ceil ? step - 1 : 0)) / step + 1;
    p.pad[axis] = before;
  }
  if (extent > kMaxExtent) {
    return absl::ResourceExhaustedError(
        absl::StrCat("the padded input's ", kAxisNames[axis], " is ", extent,
                     ", which passes the limit of ", kMaxExtent));
  }
  return absl::OkStatus();
}

absl::Status ResolveConvolution(const Layer& layer, const Convolution& conv,
                                const Shape& shape, Resolved& resolved) {
  Problem& p = resolved.problem;
  const int rank = FilterShapeOf(layer).rank;
  const bool first = layer.layout == Layout::kNchw;
  if (std::ssize(shape) != rank + 2) {
    return Invalid("input.shape is ", ToString(shape), ", but a ", rank,
                   "-D convolution needs ", rank + 2, " axes: batch, ",
                   first ? "channels, then space" : "space, then channels");
  }
  const int64_t channels = first ? shape[1] : shape.back();
  if (channels != p.all_in_channels()) {
    return Invalid("input.shape is ", ToString(shape), ", which has ", channels,
                   " channels in layout ", first ? "NCHW" : "NHWC",
                   ", but the weights with groups = ", p.groups, " take ",
                   p.all_in_channels());
  }
  p.input = Widen(std::span(shape).subspan(first ? 2 : 1, rank), 1);
  Shape& output = resolved.output.shape;
  for (int axis = 3 - rank; axis < 3; ++axis) {
    RETURN_IF_ERROR(ResolveAxis(conv, axis, p));
    output.push_back(p.output[axis]);
  }
  output.insert(first ? output.begin() + 1 : output.end(),
                p.all_out_channels());
  return absl::OkStatus();
}

absl::Status ResolveFullyConnected(const Layer& layer, const FullyConnected& fc,
                                   const TensorDesc& input,
                                   Resolved& resolved) {
  Problem& p = resolved.problem;
  const Shape& shape = input.shape;
  if (shape.size() < 2 || input.elements() / shape[0] != p.in_channels) {
    return Invalid("input.shape is ", ToString(shape),
                   ", but the weights take a batch axis and then ",
                   p.in_channels, " features");
  }
  resolved.output.shape.push_back(p.out_channels);
  Shape features = fc.feature_shape;
  if (shape.size() > 2) {
    features.assign(shape.begin() + 1, shape.end());
    if (layer.layout == Layout::kNhwc) {
      std::rotate(features.begin(), features.end() - 1, features.end());
    }
    if (!fc.feature_shape.empty() && features != fc.feature_shape) {
      return Invalid("input.shape is ", ToString(shape),
                     ", whose channels and space are ", ToString(features),
                     ", but feature_shape is ", ToString(fc.feature_shape));
    }
  }
  if (fc.trained_layout == layer.layout) return absl::OkStatus();
  if (features.empty()) {
    return Invalid("input.shape is ", ToString(shape),
                   " and trained_layout differs from layout, so feature_shape "
                   "must give the channels and space behind the features");
  }
  p.feature_block =
      layer.layout == Layout::kNhwc ? features[0] : p.in_channels / features[0];
  return absl::OkStatus();
}

}  // namespace

WeightStrides Problem::weight_strides() const {
  // The stored tensor's O and I axes.
  const int64_t o_size = groups * (transposed ? in_channels : out_channels);
  const int64_t i_size = transposed ? out_channels : in_channels;
  int64_t o_stride = i_size * taps();
  int64_t i_stride = taps();
  int64_t tap_stride = 1;
  if (weight_layout == WeightLayout::kOhwi) {
    i_stride = 1;
    tap_stride = i_size;
  } else if (weight_layout == WeightLayout::kHwio) {
    o_stride = 1;
    i_stride = o_size;
    tap_stride = o_size * i_size;
  }
  WeightStrides strides;
  strides.group = o_size / groups * o_stride;
  strides.out = transposed ? i_stride : o_stride;
  strides.in_outer = transposed ? o_stride : i_stride;
  strides.in_block = feature_block;
  strides.in = in_channels / feature_block * strides.in_outer;
  for (int axis = kWidth; axis >= kDepth; --axis) {
    strides.taps[axis] = transposed ? -tap_stride : tap_stride;
    if (transposed) strides.offset += (filter[axis] - 1) * tap_stride;
    tap_stride *= filter[axis];
  }
  return strides;
}

std::string ToString(const Problem& p) {
  const auto join = [](const Dims& dims) { return absl::StrJoin(dims, "x"); };
  const auto margins = [](std::string_view name, const Margins& m) {
    return m.total() == 0
               ? ""
               : absl::StrCat(" ", name, " margins ", m.before, "+", m.after);
  };
  return absl::StrCat(
      Name(p.type), p.layout == Layout::kNchw ? " NCHW" : " NHWC", " batch ",
      p.batch, " groups ", p.groups, " channels ", p.in_channels, ">",
      p.out_channels, " size ", join(p.input), ">", join(p.output), " filter ",
      join(p.filter), " ", Name(p.weight_type), " stride ", join(p.stride),
      " dilation ", join(p.dilation), " upsample ", join(p.upsample), " pad ",
      join(p.pad), " activation ", static_cast<int>(p.activation.kind),
      p.zero_point_count > 0 ? " zero_points" : "",
      absl::StrCat(
          p.scales_floats() ? " scales" : "", p.residual ? " residual" : "",
          p.add_after_activation ? " after" : "",
          p.fast_math ? " fast_math" : "", margins("input", p.input_margins),
          margins("output", p.output_margins),
          margins("residual", p.residual_margins)));
}

FilterShape FilterShapeOf(const Layer& layer) {
  const Shape& shape = layer.constants[Slot::kWeights]->shape;
  const auto* conv = std::get_if<Convolution>(&layer.operation);
  if (conv == nullptr) {
    return {.all_in_channels = shape[1], .all_out_channels = shape[0]};
  }
  const int rank = static_cast<int>(shape.size()) - 2;
  int o_axis = 0;
  int i_axis = 1;
  int first_tap = 2;
  if (conv->weight_layout == WeightLayout::kOhwi) {
    i_axis = rank + 1;
    first_tap = 1;
  } else if (conv->weight_layout == WeightLayout::kHwio) {
    o_axis = rank + 1;
    i_axis = rank;
    first_tap = 0;
  }
  const int64_t o_size = shape[o_axis];
  const int64_t i_size = shape[i_axis] * conv->groups;
  return {.rank = rank,
          .all_in_channels = conv->transposed ? o_size : i_size,
          .all_out_channels = conv->transposed ? i_size : o_size,
          .filter = Widen(std::span(shape).subspan(first_tap, rank), 1)};
}

Problem ProblemOf(const Layer& layer) {
  const FilterShape shape = FilterShapeOf(layer);
  const auto count = [&](Slot slot) {
    return layer.constants[slot] ? layer.constants[slot]->elements() : 0;
  };
  Problem p;
  p.layout = Layout::kNhwc;  // On one position the two are the same.
  if (const auto* conv = std::get_if<Convolution>(&layer.operation)) {
    p.layout = layer.layout;
    p.groups = conv->groups;
    p.dilation = Widen(conv->dilations, 1);
    (conv->transposed ? p.upsample : p.stride) = Widen(conv->strides, 1);
    p.weight_layout = conv->weight_layout;
    p.transposed = conv->transposed;
  }
  p.in_channels = shape.all_in_channels / p.groups;
  p.out_channels = shape.all_out_channels / p.groups;
  p.filter = shape.filter;
  p.weight_type = layer.constants[Slot::kWeights]->type;
  if (const auto& bias = layer.constants[Slot::kBias]) p.bias_type = bias->type;
  p.scale_count = count(Slot::kWeightScales);
  p.zero_point_count = count(Slot::kWeightZeroPoints);
  p.activation = layer.activation;
  p.quantization = layer.quantization;
  p.fast_math = layer.fast_math;
  p.window_bound = layer.algorithm.empty() && !layer.fast_math;
  return p;
}

absl::StatusOr<Resolved> Resolve(const Layer& layer, const TensorDesc& input) {
  RETURN_IF_ERROR(ValidateValue(input, "input"));
  RETURN_IF_ERROR(CheckInputType(layer, input.type));
  Resolved resolved{.problem = ProblemOf(layer), .output = {input.type, {1}}};
  if (const auto* conv = std::get_if<Convolution>(&layer.operation)) {
    RETURN_IF_ERROR(ResolveConvolution(layer, *conv, input.shape, resolved));
  } else {
    RETURN_IF_ERROR(ResolveFullyConnected(
        layer, std::get<FullyConnected>(layer.operation), input, resolved));
  }
  resolved.problem.type = input.type;
  resolved.problem.batch = resolved.output.shape[0] = input.shape[0];
  RETURN_IF_ERROR(ValidateValue(resolved.output, "output"));
  return resolved;
}

}  // namespace convd
