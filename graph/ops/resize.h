// Resamples some axes, as ONNX's Resize does. It has a size for each of `axes`,
// or a scale for each. With both, the scales only place the output in the
// input.
#ifndef CONVD_GRAPH_OPS_RESIZE_H_
#define CONVD_GRAPH_OPS_RESIZE_H_

#include <algorithm>
#include <cmath>
#include <utility>

#include "graph/operator.h"

namespace convd::op {

enum class Interpolation : uint8_t { kNearest, kLinear, kCubic };

inline constexpr auto kInterpolations = std::to_array<Named<Interpolation>>({
    {Interpolation::kNearest, "nearest"},
    {Interpolation::kLinear, "linear"},
    {Interpolation::kCubic, "cubic"},
});

// How many cells on each side of a point an interpolation weighs.
inline int ReachOf(Interpolation interpolation) {
  if (interpolation == Interpolation::kNearest) return 0;
  return interpolation == Interpolation::kLinear ? 1 : 2;
}

inline constexpr float kUsualCubicCoefficient = -0.75F;

// The weight of a cell at distance `d`, for a linear or a cubic interpolation.
inline double WeightAt(double d, Interpolation interpolation, double cubic) {
  if (interpolation == Interpolation::kLinear) return std::max(1 - d, 0.0);
  if (d <= 1) return 1 + d * d * ((cubic + 2) * (d - 1) - 1);
  return d < 2 ? cubic * (d - 1) * (d - 2) * (d - 2) : 0;
}

struct Resize {
  static constexpr std::string_view kType = "resize";

  enum class Coordinates : uint8_t {
    kHalfPixel,
    kHalfPixelSymmetric,
    kPytorchHalfPixel,
    kAlignCorners,
    kAsymmetric,
    kCropAndResize,
    kHalfPixelForNearest,  // TensorFlow's, which shifts only the output.
  };
  static constexpr auto kCoordinates = std::to_array<Named<Coordinates>>({
      {Coordinates::kHalfPixel, "half_pixel"},
      {Coordinates::kHalfPixelSymmetric, "half_pixel_symmetric"},
      {Coordinates::kPytorchHalfPixel, "pytorch_half_pixel"},
      {Coordinates::kAlignCorners, "align_corners"},
      {Coordinates::kAsymmetric, "asymmetric"},
      {Coordinates::kCropAndResize, "tf_crop_and_resize"},
      {Coordinates::kHalfPixelForNearest, "tf_half_pixel_for_nn"},
  });

  enum class Nearest : uint8_t {
    kPreferFloor,
    kPreferCeil,
    kFloor,
    kCeil,
    kCeilIfShrinking,
  };
  static constexpr auto kNearestModes = std::to_array<Named<Nearest>>({
      {Nearest::kPreferFloor, "round_prefer_floor"},
      {Nearest::kPreferCeil, "round_prefer_ceil"},
      {Nearest::kFloor, "floor"},
      {Nearest::kCeil, "ceil"},
      {Nearest::kCeilIfShrinking, "ceil_if_shrinking"},
  });

  Shape axes;
  Scalars sizes;
  Scalars scales;
  Interpolation interpolation = Interpolation::kNearest;
  Coordinates coordinates = Coordinates::kHalfPixel;
  Nearest nearest_mode = Nearest::kPreferFloor;
  float cubic_coefficient = kUsualCubicCoefficient;
  bool exclude_outside = false;
  bool antialias = false;
  // To crop: the starts, then the ends, as shares of the input.
  std::vector<float> region;
  float extrapolation_value = 0;

  void Attributes(AttributeCodec& a) {
    a("axes", axes);
    a("sizes", sizes);
    a("scales", scales);
    a("interpolation", interpolation, kInterpolations);
    a("coordinates", coordinates, kCoordinates);
    a("nearest_mode", nearest_mode, kNearestModes);
    a("cubic_coefficient", cubic_coefficient);
    a("exclude_outside", exclude_outside);
    a("antialias", antialias);
    a("region", region);
    a("extrapolation_value", extrapolation_value);
  }

  absl::Status Validate() const {
    const bool crops = coordinates == Coordinates::kCropAndResize;
    if (region.size() != (crops ? 2 * axes.size() : 0)) {
      return Invalid("region has ", region.size(),
                     " values, but needs two for each axis to crop, and "
                     "otherwise none");
    }
    RETURN_IF_ERROR(NeedFinite("cubic_coefficient", cubic_coefficient));
    return NeedOneForEachAxis("sizes or scales", axes.size(),
                              {(sizes.empty() ? scales : sizes).size(),
                               (scales.empty() ? sizes : scales).size()});
  }

  // What becomes of one of `axes`.
  struct Axis {
    int axis = 0;
    int64_t size = 1;
    double scale = 1;
    AxisMap map;
  };

  // Nothing if it depends on a free size.
  absl::StatusOr<std::optional<Axis>> Resolve(const Operands& in,
                                              size_t index) const {
    ASSIGN_OR_RETURN(const int axis, ResolveAxis(axes[index], in[0].rank()));
    ASSIGN_OR_RETURN(const auto scale,
                     in.Number(scales.empty() ? 1 : scales[index]));
    ASSIGN_OR_RETURN(const auto given,
                     in.Number(sizes.empty() ? 1 : sizes[index]));
    if (!scale || !given || !in[0].shape[axis].fixed()) return std::nullopt;
    const auto input = static_cast<double>(in[0].shape[axis].value());
    // In float32, as the scale is, so that 10 times 0.7 is 7.
    const double size =
        std::floor(sizes.empty() ? static_cast<float>(*scale * input) : *given);
    if (!(size >= 1 && size <= kMaxIndexedAxis && input >= 1)) {
      return Invalid("axis ", axis, " of ", ToString(in[0].shape),
                     " would be resized to ", size, ", but must have 1 to ",
                     kMaxIndexedAxis, " cells");
    }
    Axis result{axis, static_cast<int64_t>(size),
                scales.empty() ? size / input : *scale};
    result.map = MapOf(index, input, size, result.scale);
    const double far =
        std::abs(result.map.slope * size) + std::abs(result.map.offset);
    if (!(far < kMaxPaddedAxis && result.scale * kMaxPaddedAxis > 1)) {
      return Invalid("the region to resize lies too far outside the input");
    }
    return result;
  }

  absl::StatusOr<TensorType> Infer(const Operands& in) const {
    RETURN_IF_ERROR(interpolation == Interpolation::kNearest
                        ? in.NeedAtMost32Bits(0)
                        : in.NeedFloat(0));
    TensorType out = in[0];
    ASSIGN_OR_RETURN(const auto resized, ResolveAxes(axes, out.rank()));
    for (size_t i = 0; i < resized.size(); ++i) {
      Dim& size = out.shape[resized[i]];
      ASSIGN_OR_RETURN(const std::optional<Axis> axis, Resolve(in, i));
      if (axis) {
        size = axis->size;
      } else if (!sizes.empty()) {
        ASSIGN_OR_RETURN(size,
                         in.Integer(Compute(SizeOperation::kFloor, sizes[i])));
      } else if (const auto whole = in.Integer(scales[i]);
                 whole.ok() && whole->fixed()) {
        size = size * *whole;
      } else {
        // The symbol is named after the scale, with all of a float32's digits.
        ASSIGN_OR_RETURN(
            const Dim scaled,
            in.Integer(Compute(SizeOperation::kFloor, scales[i] * 0x1p30)));
        size = Dim::Free(absl::StrCat("resize(", size, ",", scaled, ")"));
      }
    }
    return out;
  }

  double Operations(const Operands& in, const TensorDesc& /*output*/) const {
    TensorDesc desc = in[0].desc();
    double work = 0;
    for (const Axis& pass : Passes(in)) {
      desc.shape[pass.axis] = pass.size;
      const double squeeze = antialias ? std::min(pass.scale, 1.0) : 1;
      work += 2 * std::ceil(ReachOf(interpolation) / squeeze) *
              static_cast<double>(desc.elements());
    }
    return work;
  }

  std::vector<AxisMap> Maps(const Operands& in) const {
    std::vector<AxisMap> maps(in[0].rank());
    for (size_t i = 0; i < axes.size(); ++i) {
      const Axis axis = **Resolve(in, i);
      maps[axis.axis] = axis.map;
    }
    return maps;
  }

  BatchAnswer Batch(const BatchQuery& query) const {
    if (Maps(query.in)[query.from.axis] != AxisMap{}) return std::nullopt;
    return query.Stays();
  }

  // The axes that change, with those that shrink first.
  std::vector<Axis> Passes(const Operands& in) const {
    std::vector<Axis> passes;
    const Shape shape = in.shape(0);
    for (size_t i = 0; i < axes.size(); ++i) {
      const Axis a = **Resolve(in, i);
      if (a.size != shape[a.axis] || a.map.offset != 0 ||
          (a.map.slope != 1 && a.size > 1)) {
        passes.push_back(a);
      }
    }
    std::ranges::stable_partition(
        passes, [&](const Axis& a) { return a.size < shape[a.axis]; });
    return passes;
  }

  void Evaluate(const Operands& in, HostInputs x, HostTensor& y) const {
    HostTensor from = *x[0];
    for (const Axis& axis : Passes(in)) {
      TensorDesc desc = from.desc;
      desc.shape[axis.axis] = axis.size;
      HostTensor to = HostTensor::Zeros(desc);
      const Shape strides = BroadcastStrides(from.shape(), from.rank());
      ForEachElement(desc.shape, [&](int64_t index, Shape place) {
        const int64_t cell = std::exchange(place[axis.axis], 0);
        const int64_t first = Dot(place, strides);
        to.Set(index,
               Sample(axis, cell, from.shape()[axis.axis], [&](int64_t i) {
                 return from.At(first + i * strides[axis.axis]);
               }));
      });
      from = std::move(to);
    }
    y = std::move(from);
  }

  // The cell that the nearest interpolation takes at a place in the input.
  double NearestCell(double at, double scale) const {
    if (nearest_mode == Nearest::kPreferFloor) return std::ceil(at - 0.5);
    if (nearest_mode == Nearest::kPreferCeil) return std::floor(at + 0.5);
    const bool up = nearest_mode == Nearest::kCeil ||
                    (nearest_mode == Nearest::kCeilIfShrinking && scale < 1);
    return up ? std::ceil(at) : std::floor(at);
  }

 private:
  AxisMap MapOf(size_t index, double input, double size, double scale) const {
    const double length = scales.empty() ? size : scale * input;
    AxisMap map{.slope = 1 / scale, .offset = 0.5 / scale - 0.5};
    switch (coordinates) {
      case Coordinates::kHalfPixel:
        break;
      case Coordinates::kHalfPixelSymmetric:
        map.offset += input / 2 * (1 - size / length);
        break;
      case Coordinates::kPytorchHalfPixel:
        if (size == 1) map.offset = 0;
        break;
      case Coordinates::kHalfPixelForNearest:
        map.offset += 0.5;
        break;
      case Coordinates::kAsymmetric:
        map.offset = 0;
        break;
      case Coordinates::kAlignCorners:
        // By the rounded size, as in PyTorch and ONNX Runtime.
        map.slope = size == input ? 1 : (input - 1) / std::max(size - 1, 1.0);
        map.offset = 0;
        break;
      case Coordinates::kCropAndResize: {
        const double start = region[index];
        const double span = region[axes.size() + index] - start;
        map.slope = size == 1 ? 0 : span * (input - 1) / (size - 1);
        map.offset = (start + (size == 1 ? span / 2 : 0)) * (input - 1);
      }
    }
    return map;
  }

  // Output `cell` of one row, whose `size` inputs `read` gives.
  Scalar Sample(const Axis& axis, int64_t cell, int64_t size, auto read) const {
    double at = axis.map.slope * static_cast<double>(cell) + axis.map.offset;
    // A scale of 0.6, in float32, stands for 3 / 5, and must tie as that does.
    const double half = std::round(2 * at) / 2;
    if (std::abs(at - half) <= 2e-7 * (std::abs(at) + 1)) at = half;
    if (!region.empty() && (at < 0 || at > static_cast<double>(size - 1))) {
      return extrapolation_value;
    }
    const auto inside = [&](double i) {
      return std::clamp<int64_t>(static_cast<int64_t>(i), 0, size - 1);
    };
    if (interpolation == Interpolation::kNearest) {
      return read(inside(NearestCell(at, axis.scale)));
    }
    const double squeeze = antialias ? std::min(axis.scale, 1.0) : 1;
    const auto reach =
        static_cast<int64_t>(std::ceil(ReachOf(interpolation) / squeeze));
    double sum = 0;
    double total = 0;
    for (int64_t tap = 1 - reach; tap <= reach; ++tap) {
      const double i = std::floor(at) + static_cast<double>(tap);
      const double weight = WeightAt(std::abs(i - at) * squeeze, interpolation,
                                     cubic_coefficient);
      if (weight == 0 ||
          (exclude_outside && static_cast<double>(inside(i)) != i))
        continue;
      sum += weight * read(inside(i)).number;
      total += weight;
    }
    return sum / total;
  }
};

}  // namespace convd::op

#endif  // CONVD_GRAPH_OPS_RESIZE_H_
