#include "common/layer_rules.h"

#include <algorithm>
#include <cmath>
#include <cstring>
#include <limits>

#include "common/problem.h"

namespace convd {
namespace {

// Of a stride, dilation, padding or group count.
constexpr int64_t kMaxParameter = int64_t{1} << 24;

std::string_view FieldOf(Slot slot) { return RowOf(slot, kSlots).name; }

absl::Status CheckTransposition(const Convolution& conv) {
  if (conv.transposed && conv.rounding == Rounding::kCeil) {
    return Invalid(
        "rounding is ceil, but a transposed convolution has no "
        "size to round: use output_padding");
  }
  for (size_t axis = 0; axis < conv.output_padding.size(); ++axis) {
    const int64_t limit =
        std::max(conv.strides.empty() ? 1 : conv.strides[axis],
                 conv.dilations.empty() ? 1 : conv.dilations[axis]);
    if (conv.output_padding[axis] >= (conv.transposed ? limit : 1)) {
      return Invalid("output_padding is ", ToString(conv.output_padding),
                     conv.transposed
                         ? ", but must be below the stride or the dilation"
                         : ", but only a transposed convolution takes one");
    }
  }
  return absl::OkStatus();
}

absl::Status CheckOperation(const Layer& layer, const Convolution& conv) {
  const Shape& shape = layer.constants[Slot::kWeights]->shape;
  if (shape.size() < 3 || shape.size() > 5) {
    return Invalid("weights.shape is ", ToString(shape),
                   ", but a convolution needs two channel axes and 1 to 3 "
                   "spatial ones");
  }
  const size_t rank = shape.size() - 2;
  RETURN_IF_ERROR(CheckWindow(conv, rank));
  RETURN_IF_ERROR(CheckList("output_padding", conv.output_padding, rank, 0));
  RETURN_IF_ERROR(CheckTransposition(conv));
  if (conv.groups < 1 || conv.groups > kMaxParameter) {
    return Invalid("groups is ", conv.groups,
                   ", but must be at least 1 and at most ", kMaxParameter);
  }
  const FilterShape filter = FilterShapeOf(layer);
  const int64_t whole =
      conv.transposed ? filter.all_in_channels : filter.all_out_channels;
  if (whole % conv.groups != 0) {
    return Invalid("weights hold ", whole,
                   conv.transposed ? " input channels" : " filters",
                   ", which is not a multiple of groups = ", conv.groups);
  }
  return absl::OkStatus();
}

absl::Status CheckOperation(const Layer& layer, const FullyConnected& fc) {
  const Shape& shape = layer.constants[Slot::kWeights]->shape;
  if (shape.size() != 2) {
    return Invalid("weights.shape is ", ToString(shape),
                   ", but a fully connected layer needs [out, in]");
  }
  if (fc.feature_shape.empty()) return absl::OkStatus();
  const TensorDesc features{.shape = fc.feature_shape};
  RETURN_IF_ERROR(ValidateTensor(features, "feature_shape"));
  if (features.elements() != shape[1]) {
    return Invalid("feature_shape is ", ToString(fc.feature_shape),
                   ", which is ", features.elements(),
                   " features, but the weights take ", shape[1]);
  }
  return absl::OkStatus();
}

absl::Status CheckScale(std::string_view field, float scale) {
  if (std::isnormal(scale) && scale > 0) return absl::OkStatus();
  return Invalid(field, " is ", scale, ", but must be positive and finite");
}

// A tensor with a value for each output channel or, but for a bias, one for
// all.
absl::Status CheckPerChannel(const Layer& layer, Slot slot, bool type_ok,
                             std::string_view types) {
  const TensorDesc& tensor = *layer.constants[slot];
  if (!type_ok) {
    return Invalid(FieldOf(slot), ".dtype is ", Name(tensor.type),
                   ", but must be ", types);
  }
  const int64_t channels = FilterShapeOf(layer).all_out_channels;
  const bool shared = slot != Slot::kBias && tensor.elements() == 1;
  if (!shared && tensor.shape != Shape{channels}) {
    return Invalid(FieldOf(slot), ".shape is ", ToString(tensor.shape),
                   ", but the layer has ", channels, " output channels");
  }
  return absl::OkStatus();
}

absl::Status CheckTypes(const Layer& layer) {
  const DataType type = layer.constants[Slot::kWeights]->type;
  const auto& bias = layer.constants[Slot::kBias];
  const auto& scales = layer.constants[Slot::kWeightScales];
  const auto& zero_points = layer.constants[Slot::kWeightZeroPoints];
  if (scales) {
    RETURN_IF_ERROR(CheckPerChannel(layer, Slot::kWeightScales,
                                    scales->type == DataType::kFloat32,
                                    "float32"));
  }
  if (IsFloat(type)) {
    if (layer.quantization || zero_points) {
      return Invalid("weights.dtype is ", Name(type),
                     ", but quantization needs int8 or uint8 weights");
    }
    return bias ? CheckPerChannel(layer, Slot::kBias, IsFloat(bias->type),
                                  "float32 or float16")
                : absl::OkStatus();
  }
  if (!IsQuantized(type)) {
    return Invalid("weights.dtype is ", Name(type),
                   ", but must be float32, float16, int8 or uint8");
  }
  if (!layer.quantization || !scales) {
    return Invalid("weights.dtype is ", Name(type),
                   ", so quantization and its weight_scales are required");
  }
  RETURN_IF_ERROR(
      CheckScale("quantization.input_scale", layer.quantization->input_scale));
  RETURN_IF_ERROR(CheckScale("quantization.output_scale",
                             layer.quantization->output_scale));
  for (const Slot slot : {Slot::kBias, Slot::kWeightZeroPoints}) {
    if (const auto& tensor = layer.constants[slot]) {
      RETURN_IF_ERROR(CheckPerChannel(
          layer, slot, tensor->type == DataType::kInt32, "int32"));
    }
  }
  return absl::OkStatus();
}

// Element `channel` of a per-channel constant, or its only one; 0 if absent.
template <typename T>
T ChannelValue(const std::optional<std::span<const std::byte>>& constant,
               int64_t channel) {
  T value{};
  if (constant) {
    const bool shared = constant->size() == sizeof(T);
    std::memcpy(&value, &(*constant)[shared ? 0 : channel * sizeof(T)],
                sizeof(T));
  }
  return value;
}

// The sum of |weight - zero point| over one filter.
int64_t FilterMagnitude(const Problem& p, std::span<const std::byte> weights,
                        int64_t channel, int32_t zero_point) {
  const WeightStrides strides = p.weight_strides();
  const int64_t first = strides.offset +
                        channel / p.out_channels * strides.group +
                        channel % p.out_channels * strides.out;
  int64_t sum = 0;
  for (int64_t in = 0; in < p.in_channels; ++in) {
    for (int64_t tap = 0; tap < p.taps(); ++tap) {
      const std::byte stored =
          weights[first + in * strides.in_outer + tap * strides.taps[kWidth]];
      const int value = p.weight_type == DataType::kInt8
                            ? static_cast<int>(static_cast<int8_t>(stored))
                            : static_cast<int>(stored);
      sum += std::abs(value - zero_point);
    }
  }
  return sum;
}

absl::Status CheckQuantizedValues(const Layer& layer,
                                  const ConstantBytes& constants) {
  const Problem p = ProblemOf(layer);
  const int low = p.weight_type == DataType::kInt8 ? -128 : 0;
  for (int64_t channel = 0; channel < p.all_out_channels(); ++channel) {
    RETURN_IF_ERROR(CheckScale(
        "a value of weight_scales",
        ChannelValue<float>(constants[Slot::kWeightScales], channel)));
    const auto zero_point =
        ChannelValue<int32_t>(constants[Slot::kWeightZeroPoints], channel);
    if (zero_point < low || zero_point > low + 255) {
      return Invalid("weight_zero_points holds ", zero_point, ", but ",
                     Name(p.weight_type), " holds ", low, " to ", low + 255);
    }
    const int64_t bias = ChannelValue<int32_t>(constants[Slot::kBias], channel);
    const int64_t worst =
        std::abs(bias) + 255 * FilterMagnitude(p, *constants[Slot::kWeights],
                                               channel, zero_point);
    if (worst > std::numeric_limits<int32_t>::max()) {
      return Invalid("weights and bias of output channel ", channel,
                     " can sum to ", worst, ", which would overflow int32");
    }
  }
  return absl::OkStatus();
}

}  // namespace

absl::Status CheckList(std::string_view field,
                       const std::vector<int64_t>& values, size_t rank,
                       int64_t low) {
  if (!values.empty() && values.size() != rank) {
    return Invalid(field, " has ", values.size(), " values, but there are ",
                   rank, " spatial axes");
  }
  for (const int64_t value : values) {
    if (value < low || value > kMaxParameter) {
      return Invalid(field, " is ", ToString(values),
                     ", but each value must be at least ", low, " and at most ",
                     kMaxParameter);
    }
  }
  return absl::OkStatus();
}

absl::Status CheckActivation(const Activation& activation) {
  const auto [kind, alpha, beta] = activation;
  const bool bounds =
      kind == ActivationKind::kClamp || kind == ActivationKind::kBoundedRelu;
  for (const float value : {alpha, beta}) {
    if (bounds ? std::isnan(value) : !std::isfinite(value)) {
      return Invalid("activation has the parameter ", value,
                     ", but needs a finite number");
    }
  }
  const float low = kind == ActivationKind::kClamp ? alpha : 0;
  const float high = kind == ActivationKind::kClamp ? beta : alpha;
  if (bounds && low > high) {
    return Invalid("activation has the bounds ", low, " and ", high,
                   ", but the lower must not pass the upper");
  }
  return absl::OkStatus();
}

absl::Status ValidateLayer(const Layer& layer) {
  if (!layer.constants[Slot::kWeights]) return Invalid("weights are required");
  for (int slot = 0; slot < kSlotCount; ++slot) {
    if (const auto& tensor = layer.constants.slots[slot]) {
      RETURN_IF_ERROR(ValidateTensor(*tensor, kSlots[slot].name));
    }
  }
  RETURN_IF_ERROR(std::visit(
      [&](const auto& operation) { return CheckOperation(layer, operation); },
      layer.operation));
  RETURN_IF_ERROR(CheckTypes(layer));
  return CheckActivation(layer.activation);
}

absl::Status CheckConstants(const Layer& layer,
                            const ConstantBytes& constants) {
  for (int slot = 0; slot < kSlotCount; ++slot) {
    const auto& desc = layer.constants.slots[slot];
    const auto& constant = constants.slots[slot];
    const int64_t wanted = desc ? desc->bytes() : 0;
    const int64_t given = constant ? std::ssize(*constant) : 0;
    if (wanted != given) {
      return Invalid(kSlots[slot].name, ".data has ", given,
                     " bytes, but its shape and dtype need ", wanted);
    }
  }
  return layer.quantization ? CheckQuantizedValues(layer, constants)
                            : absl::OkStatus();
}

}  // namespace convd
