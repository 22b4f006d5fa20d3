// Correlates an array with a kernel that is ready for the device. `convolve`
// expands to this, and graph/ops/convolve.h says what the options mean.
//
// The inputs are the image, the kernel's passes, and with `adds` an array to
// add to the result. A pass is [group, taps along each of `axes`...], in the
// type to compute in. A separable kernel has several, which run in turn. With
// `iterations`, those that blur come first, and then those that spread back.
//
// The groups are [`group_axes`...][kernel part][image part]. Complex numbers
// have two parts. So has an image whose NaN are interpolated: its values, and
// a 1 for each that is not NaN.
#ifndef CONVD_GRAPH_OPS_FILTER_H_
#define CONVD_GRAPH_OPS_FILTER_H_

#include "graph/operator.h"

namespace convd::op {

enum class ConvolveMode : uint8_t { kFull, kSame, kValid };
enum class Boundary : uint8_t {
  kConstant,
  kReflect,
  kMirror,
  kNearest,
  kWrap,
};
enum class ConvolveMethod : uint8_t { kAuto, kDirect, kFft };

inline constexpr int64_t kMaxFilterAxes = 3;
inline constexpr int64_t kMaxIterations = 1000;

// What `convolve` and `filter` share.
struct FilterOptions {
  ConvolveMode mode = ConvolveMode::kFull;
  Boundary boundary = Boundary::kConstant;
  ConvolveMethod method = ConvolveMethod::kAuto;
  double cval = 0;
  double cval_imaginary = 0;
  bool complex_image = false;
  bool complex_kernel = false;
  bool interpolate_nan = false;
  bool adds = false;
  int64_t iterations = 0;
  DataType dtype = DataType::kFloat32;  // Of the result.

  void Attributes(AttributeCodec& a);
  absl::Status Validate() const;

  int image_parts() const { return complex_image || interpolate_nan ? 2 : 1; }
  int kernel_parts() const { return complex_kernel ? 2 : 1; }
  bool complex_result() const { return complex_image || complex_kernel; }
};

struct Filter : FilterOptions {
  static constexpr std::string_view kType = "filter";

  // Axes are negative and ascending, and skip that of a complex number's parts.
  Shape axes;
  Shape before;  // In mode "same": how far each window starts before its cell.
  Shape group_axes;  // Along these, each slice has a kernel of its own.
  Shape group_sizes;
  int64_t rank = 0;  // The least that the result has.
  // The exact result is of integers. Otherwise an integer `dtype` truncates.
  bool whole = false;

  void Attributes(AttributeCodec& a);
  Arity arity() const { return {adds ? 3 : 2, 2 + 2 * kMaxFilterAxes}; }
  absl::Status Validate() const;
  absl::StatusOr<TensorType> Infer(const Operands& in) const;
  double Operations(const Operands& in, const TensorDesc& output) const;
  Precision precision(const Node& /*node*/) const {
    return {.exact_inputs = {0}, .sets_type = true};
  }
  // Each size of batch would need a plan, and perhaps a spectrum, of its own.
  BatchAnswer Batch(const BatchQuery& /*query*/) const { return std::nullopt; }

  int64_t groups() const;
  // In one direction.
  size_t PassCount(const Operands& in) const {
    return (in.size() - (adds ? 2 : 1)) / (iterations > 0 ? 2 : 1);
  }
  // Of the kernel that the passes make up.
  Shape Taps(const Operands& in) const;
  // The image's sizes without a complex axis, and with the result's rank.
  absl::StatusOr<SymbolicShape> ImageShape(const TensorType& image) const;
  absl::StatusOr<TensorType> ResultOf(const TensorType& image,
                                      const Shape& taps) const;
  // How far the first window starts before an image of `size` cells, along
  // axes[index].
  int64_t Overhang(size_t index, int64_t size, int64_t taps) const;
};

}  // namespace convd::op

#endif  // CONVD_GRAPH_OPS_FILTER_H_
