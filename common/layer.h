// Layer descriptors: what a layer computes, without its weights' values.
#ifndef CONVD_COMMON_LAYER_H_
#define CONVD_COMMON_LAYER_H_

#include <array>
#include <cstdint>
#include <optional>
#include <string>
#include <variant>
#include <vector>

#include "common/activation.h"
#include "common/named.h"
#include "common/tensor.h"

namespace convd {

// Where channels stand, for any number of spatial axes.
enum class Layout : uint8_t { kNchw, kNhwc };

// O is all filters, I the channels of one group. A transposed convolution
// swaps the two, as PyTorch does: kOihw is [in, out / groups, ...] there.
enum class WeightLayout : uint8_t { kOihw, kOhwi, kHwio };

// real = scale * (stored - zero_point). The output has the input's type. The
// int32 bias has scale input_scale * weight_scale and zero point 0.
struct Quantization {
  float input_scale = 1;
  int32_t input_zero_point = 0;
  float output_scale = 1;
  int32_t output_zero_point = 0;
};

enum class PaddingMode : uint8_t {
  kExplicit,
  kSame,       // Output is ceil(input / stride); the odd cell goes last.
  kSameLower,  // The same, but it goes first.
};

enum class Rounding : uint8_t { kFloor, kCeil };

// The weights' rank gives the number of spatial axes, 1 to 3. Each list has a
// value for each of them, outermost first, or is empty for the default.
struct Convolution {
  WeightLayout weight_layout = WeightLayout::kOihw;
  std::vector<int64_t> strides;
  std::vector<int64_t> dilations;
  PaddingMode padding_mode = PaddingMode::kExplicit;
  std::vector<int64_t> pads_before;
  std::vector<int64_t> pads_after;
  Rounding rounding = Rounding::kFloor;
  int64_t groups = 1;
  bool transposed = false;
  std::vector<int64_t> output_padding;  // Transposed only.
};

// Weights are [out, in]. The input is [N, in], or a feature map in the layer's
// layout, which is flattened; the output is [N, out].
struct FullyConnected {
  // The layout whose flatten the weights' columns follow.
  Layout trained_layout = Layout::kNchw;
  // (C, spatial...) of the map behind an [N, in] input. Needed for such an
  // input when the two layouts differ; otherwise it may be empty.
  Shape feature_shape;
};

// A layer's constant tensors, by role.
enum class Slot : uint8_t {
  kWeights,
  kBias,              // [out]: float32 or float16; int32 when quantized.
  kWeightScales,      // float32, [1] or [out]. Required when quantized.
  kWeightZeroPoints,  // Quantized only, optional: int32, [1] or [out].
};

inline constexpr auto kSlots = std::to_array<Named<Slot>>({
    {Slot::kWeights, "weights"},
    {Slot::kBias, "bias"},
    {Slot::kWeightScales, "weight_scales"},
    {Slot::kWeightZeroPoints, "weight_zero_points"},
});
inline constexpr int kSlotCount = kSlots.size();

// One optional T for each slot.
template <typename T>
struct BySlot {
  std::array<std::optional<T>, kSlotCount> slots;

  std::optional<T>& operator[](Slot slot) {
    return slots[static_cast<int>(slot)];
  }
  const std::optional<T>& operator[](Slot slot) const {
    return slots[static_cast<int>(slot)];
  }
};

// Float weights (float32 or float16) take input of either float type; int8 and
// uint8 weights need `quantization` and take input of either 8-bit type.
struct Layer {
  std::variant<Convolution, FullyConnected> operation;
  Layout layout = Layout::kNchw;
  BySlot<TensorDesc> constants;
  Activation activation;
  std::optional<Quantization> quantization;
  bool fast_math = false;
  std::string algorithm;  // Empty lets the planner choose.
};

}  // namespace convd

#endif  // CONVD_COMMON_LAYER_H_
