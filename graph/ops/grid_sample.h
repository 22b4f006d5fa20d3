// Reads images at the places that a grid gives, as PyTorch's grid_sample does.
// The images are [N, C, spatial...], and the grid is [N, output spatial...,
// axes] with the innermost axis's coordinate first. -1 and 1 are an image's
// edges.
#ifndef CONVD_GRAPH_OPS_GRID_SAMPLE_H_
#define CONVD_GRAPH_OPS_GRID_SAMPLE_H_

#include <algorithm>
#include <cmath>

#include "graph/ops/resize.h"

namespace convd::op {

struct GridSample {
  static constexpr std::string_view kType = "grid_sample";
  static constexpr auto kModes = std::to_array<Named<Interpolation>>({
      {Interpolation::kLinear, "linear"},
      {Interpolation::kNearest, "nearest"},
      {Interpolation::kCubic, "cubic"},
      {Interpolation::kLinear, "bilinear"},
      {Interpolation::kCubic, "bicubic"},
  });
  enum class Padding : uint8_t { kZeros, kBorder, kReflection };
  static constexpr auto kPaddings = std::to_array<Named<Padding>>({
      {Padding::kZeros, "zeros"},
      {Padding::kBorder, "border"},
      {Padding::kReflection, "reflection"},
  });

  Interpolation mode = Interpolation::kLinear;
  Padding padding_mode = Padding::kZeros;
  bool align_corners = false;  // -1 and 1 are the centres of the outer cells.

  void Attributes(AttributeCodec& a) {
    a("mode", mode, kModes);
    a("padding_mode", padding_mode, kPaddings);
    a("align_corners", align_corners);
  }
  Arity arity() const { return {2, 2}; }

  absl::StatusOr<TensorType> Infer(const Operands& in) const {
    RETURN_IF_ERROR(in.NeedFloat(0));
    RETURN_IF_ERROR(in.NeedFloat(1));
    const SymbolicShape& grid = in[1].shape;
    TensorType out = in[0];
    const int rank = out.rank();
    if (rank < 3 || rank > 5 || in[1].rank() != rank ||
        AlwaysDiffer(grid[0], out.shape[0]) ||
        AlwaysDiffer(grid.back(), rank - 2)) {
      return Invalid("the grid ", ToString(grid), " does not fit the images ",
                     ToString(out.shape),
                     ", which may have 1 to 3 spatial axes");
    }
    for (int axis = 2; axis < rank; ++axis) {
      if (out.shape[axis].Is(0))
        return Invalid("axis ", axis, " has nothing to sample");
      RETURN_IF_ERROR(in.NeedAtMost("a sampled axis", out.shape[axis],
                                    kMaxIndexedAxis / 4));
      out.shape[axis] = grid[axis - 1];
    }
    return out;
  }

  int taps() const {
    return std::max(2 * ReachOf(mode), 1);
  }  // Along each axis.
  double Operations(const Operands& in, const TensorDesc& output) const {
    return 2 * static_cast<double>(output.elements()) *
           std::pow(taps(), in[0].rank() - 2);
  }
  Precision precision(const Node& /*node*/) const {
    return {.exact_inputs = {1}};
  }
  BatchAnswer Batch(const BatchQuery& query) const {
    return query.from.axis == 0 ? query.Stays() : std::nullopt;
  }

  void Evaluate(const Operands& /*in*/, HostInputs x, HostTensor& y) const {
    const Shape& shape = x[0]->shape();
    const int axes = y.rank() - 2;
    const Shape strides = BroadcastStrides(shape, shape.size());
    const int64_t positions = y.size() / (shape[0] * shape[1]);
    ForEachElement(y.shape(), [&](int64_t index, Shape cell) {
      const int64_t point = (cell[0] * positions + index % positions) * axes;
      double sum = 0;
      ForEachElement(Shape(axes, taps()), [&](int64_t, const Shape& tap) {
        double weight = 1;
        for (int i = 0; i < axes; ++i) {
          const auto size = static_cast<double>(shape[2 + i]);
          const double at = PlaceOf(x[1]->Number(point + axes - 1 - i), size);
          double near = std::nearbyint(at);
          if (mode != Interpolation::kNearest) {
            near = std::floor(at) +
                   static_cast<double>(tap[i] + 1 - ReachOf(mode));
            weight *=
                WeightAt(std::abs(near - at), mode, kUsualCubicCoefficient);
          }
          near = Padded(near, size);
          if (!(near >= 0 && near < size)) return;
          cell[2 + i] = static_cast<int64_t>(near);
        }
        sum += weight * x[0]->Number(Dot(cell, strides));
      });
      y.Set(index, sum);
    });
  }

 private:
  // In cells. A cubic interpolation pads each of its taps instead.
  double PlaceOf(double coordinate, double size) const {
    const double at = align_corners ? (coordinate + 1) * (size - 1) / 2
                                    : ((coordinate + 1) * size - 1) / 2;
    return mode == Interpolation::kCubic ? at : Padded(at, size);
  }

  double Padded(double at, double size) const {
    if (padding_mode == Padding::kZeros) return at;
    const double edge = align_corners ? 0 : -0.5;
    const double span = align_corners ? size - 1 : size;
    if (padding_mode == Padding::kReflection && span > 0) {
      at = edge + span -
           std::abs(std::fmod(std::abs(at - edge), 2 * span) - span);
    }
    return std::clamp(at, 0.0, size - 1);
  }
};

}  // namespace convd::op

#endif  // CONVD_GRAPH_OPS_GRID_SAMPLE_H_
