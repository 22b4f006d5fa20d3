// Descriptors of all that a node can do. model.proto says what each field
// means, and its enums have the order of these.
#ifndef CONVD_COMMON_OPERATORS_H_
#define CONVD_COMMON_OPERATORS_H_

#include <cstdint>
#include <optional>
#include <string_view>
#include <utility>
#include <variant>
#include <vector>

#include "common/layer.h"
#include "common/size.h"

namespace convd {
namespace op {

// Its data is the node's constant in Slot::kWeights.
struct Literal {
  TensorDesc desc;
};

struct Elementwise {
  // shaders/ops/map.kernel depends on these numbers.
  enum class Kind : uint8_t {
    kAdd,
    kSubtract,
    kMultiply,
    kDivide,
    kPower,
    kMinimum,
    kMaximum,
    kPrelu,
    kExp,  // This and the rest take one input.
    kLog,
    kErf,
    kFloor,
    kCeil,
    kRound,
  };
  Kind kind = Kind::kAdd;
  std::optional<int64_t> axis;
};

struct Pool {
  enum class Kind : uint8_t { kMax, kAverage };
  Kind kind = Kind::kMax;
  Layout layout = Layout::kNchw;
  Shape window;
  Shape strides;
  Shape dilations;
  PaddingMode padding_mode = PaddingMode::kExplicit;
  Shape pads_before;
  Shape pads_after;
  Rounding rounding = Rounding::kFloor;
  bool count_padding = false;
};

struct Normalization {
  enum class Kind : uint8_t { kStandard, kSoftmax, kLogSoftmax };
  Kind kind = Kind::kStandard;
  int64_t first_axis = 0;
  int64_t last_axis = 0;
  float epsilon = 0;
};

struct LocalResponseNorm {
  Layout layout = Layout::kNchw;
  int64_t size = 1;
  float alpha = 0;
  float beta = 0;
  float bias = 0;
};

struct Reduction {
  enum class Kind : uint8_t { kMean, kSum, kMax, kMin, kArgMax, kArgMin };
  Kind kind = Kind::kMean;
  Shape axes;
  bool keep_axes = false;
  bool last_index = false;

  bool finds_index() const { return kind >= Kind::kArgMax; }
};

struct MatMul {};

struct Concat {
  int64_t axis = 0;
};

struct Slice {
  Shape axes;
  std::vector<Size> starts;
  std::vector<Size> ends;
  Shape steps;
  std::vector<Size> split_totals;
};

// shaders/ops/resample.kernel depends on the numbers of these two.
enum class PadMode : uint8_t { kConstant, kEdge, kReflect, kWrap };
enum class Interpolation : uint8_t { kNearest, kLinear, kCubic };

struct Pad {
  PadMode mode = PadMode::kConstant;
  Shape axes;
  std::vector<Size> before;
  std::vector<Size> after;
  double value = 0;
};

enum class Coordinates : uint8_t {
  kHalfPixel,
  kHalfPixelSymmetric,
  kPytorchHalfPixel,
  kAlignCorners,
  kAsymmetric,
  kCropAndResize,
};

enum class NearestMode : uint8_t {
  kPreferFloor,
  kPreferCeil,
  kFloor,
  kCeil,
  kCeilIfShrinking,
};

struct Resize {
  Shape axes;
  std::vector<Size> sizes;
  std::vector<Size> scales;
  Interpolation interpolation = Interpolation::kNearest;
  Coordinates coordinates = Coordinates::kHalfPixel;
  NearestMode nearest_mode = NearestMode::kPreferFloor;
  float cubic_coefficient = 0;
  bool exclude_outside = false;
  bool antialias = false;
  std::vector<float> region;
  float extrapolation_value = 0;
};

struct DepthToSpace {
  Layout layout = Layout::kNchw;
  int64_t block = 1;
  bool channels_first = false;
};

struct Reshape {
  std::vector<Size> shape;
};

struct Expand {
  std::vector<Size> shape;
};

struct Range {
  DataType type = DataType::kFloat32;
  Size start;
  Size step;
  Size count;
};

struct Transpose {
  Shape axes;
};

struct Cast {
  DataType type = DataType::kFloat32;
  bool wrap = false;
};

}  // namespace op

using Operation =
    std::variant<Layer, op::Literal, Activation, op::Elementwise, op::Pool,
                 op::Normalization, op::LocalResponseNorm, op::Reduction,
                 op::MatMul, op::Concat, op::Slice, op::Pad, op::Resize,
                 op::DepthToSpace, op::Reshape, op::Expand, op::Range,
                 op::Transpose, op::Cast>;

// "convolution", "add", "max_pool", ...
std::string_view Name(const Operation& operation);
std::string_view Name(ActivationKind kind);

// The least and the most inputs that it takes.
std::pair<int, int> InputCounts(const Operation& operation);

}  // namespace convd

#endif  // CONVD_COMMON_OPERATORS_H_
