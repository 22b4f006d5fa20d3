// Converts the operators that pad and resample.
#include <algorithm>
#include <utility>

#include "graph/onnx/onnx_node.h"
#include "graph/ops/grid_sample.h"
#include "graph/ops/pad.h"
#include "graph/ops/resize.h"

namespace convd::importer {
namespace {

// Removes the cells that negative pads stand for.
Tensor Crop(GraphBuilder& g, const Tensor& x, int axis, const Scalar& before,
            const Scalar& after) {
  const Scalar front = AtLeastZero(0 - before);
  const Scalar back = AtLeastZero(0 - after);
  if (front.Is(0) && back.Is(0)) return x;
  return g.Slice(x, axis, front, AtLeastZero(g.SizeOf(x, axis) - back));
}

// For what op::Pad does not take: 64-bit elements, or a `fill` that comes from
// data. It pads the indices of each axis instead, and gathers.
Tensor PadByIndices(GraphBuilder& g, Tensor x, const op::Pad& pad,
                    const Tensor& fill) {
  for (size_t i = 0; i < pad.axes.size(); ++i) {
    if (pad.before[i].Is(0) && pad.after[i].Is(0)) continue;
    const int axis = g.Axis(pad.axes[i], x.rank);
    if (!g.status().ok()) break;
    Scalars slice = g.ShapeOf(x);
    const Tensor cells =
        g.Range(DataType::kInt32, 0, 1, std::exchange(slice[axis], 1));
    x = g.Gather(
        g.Concat({x, g.Expand(fill, slice)}, axis),
        g.Apply(op::Pad{pad.mode, {0}, {pad.before[i]}, {pad.after[i]}, -1},
                {cells}),
        axis);
  }
  return x;
}

Tensor Pad(OnnxNode& n) {
  const bool fills_with_data = n.Has(2) && !n.In(2).is_constant();
  op::Pad pad{.mode = n.Choice("mode", op::kPadModes),
              .value = fills_with_data ? 0 : n.Real("value", 0, 2)};
  Scalars pads = n.List(n.opset < 2 ? "paddings" : "pads", 1);
  const Shape axes = n.AxesOr(3, n.In(0).rank);
  if (pads.size() != 2 * axes.size()) {
    return n.g.Refuse("pads needs two values for each axis");
  }
  Tensor x = n.In(0);
  if (pad.mode == op::PadMode::kReflect || pad.mode == op::PadMode::kWrap) {
    // ONNX crops first, so these modes repeat only the cells that are left.
    for (size_t i = 0; i < axes.size(); ++i) {
      x = Crop(n.g, x, n.g.Axis(axes[i], x.rank), pads[i],
               pads[axes.size() + i]);
    }
    std::ranges::transform(pads, pads.begin(), AtLeastZero);
  }
  pad.axes = axes;
  pad.before.assign(pads.begin(), pads.begin() + std::ssize(axes));
  pad.after.assign(pads.begin() + std::ssize(axes), pads.end());
  if (!fills_with_data && (x.host || SizeOf(x.type) <= 4))
    return n.g.Apply(pad, {x});
  return PadByIndices(
      n.g, x, pad,
      n.Has(2) ? n.g.Reshape(n.In(2), {}) : n.g.Number(pad.value, x.type));
}

op::Resize ReadResizeModes(const OnnxNode& n) {
  using op::Resize;
  Resize resize{.interpolation = n.Choice("mode", op::kInterpolations)};
  if (n.opset < 11 || n.Is("Upsample")) {
    resize.coordinates = Resize::Coordinates::kAsymmetric;
    resize.nearest_mode = Resize::Nearest::kCeilIfShrinking;
    return resize;
  }
  resize.coordinates =
      n.Choice("coordinate_transformation_mode", Resize::kCoordinates);
  resize.nearest_mode = n.Choice("nearest_mode", Resize::kNearestModes);
  resize.cubic_coefficient =
      static_cast<float>(n.Real("cubic_coeff_a", op::kUsualCubicCoefficient));
  resize.exclude_outside = n.Int("exclude_outside", 0) != 0;
  resize.antialias = n.Int("antialias", 0) != 0;
  if (resize.coordinates != Resize::Coordinates::kCropAndResize) {
    n.Ignore({"extrapolation_value"});  // No output lies outside the input.
    return resize;
  }
  resize.extrapolation_value =
      static_cast<float>(n.Real("extrapolation_value", 0));
  const Scalars region = n.HostList("roi", 1);
  n.g.Known(region);
  for (const Scalar& bound : region) {
    resize.region.push_back(static_cast<float>(bound.number));
  }
  return resize;
}

Tensor Resize(OnnxNode& n) {
  GraphBuilder& g = n.g;
  const Tensor x = n.In(0);
  op::Resize resize = ReadResizeModes(n);
  const std::vector<int> axes =
      g.Keep(ResolveAxes(n.AxesOr(OnnxNode::kNoInput, x.rank), x.rank));
  Scalars sizes = n.List("sizes", 3);
  Scalars scales;
  if (sizes.empty()) {
    scales = n.List("scales", n.opset < 11 || n.Is("Upsample") ? 1 : 2);
  }
  if (sizes.size() + scales.size() != axes.size()) {
    return g.Refuse("sizes or scales needs a value for each axis");
  }
  const int policy = n.Choice("keep_aspect_ratio_policy",
                              {"stretch", "not_larger", "not_smaller"});
  if (policy != 0 && !sizes.empty()) {
    Scalar scale = policy == 1 ? kPastAnySize : 0;
    for (size_t i = 0; i < axes.size(); ++i) {
      scale = Compute(
          policy == 1 ? SizeOperation::kMinimum : SizeOperation::kMaximum,
          scale, sizes[i] / g.SizeOf(x, axes[i]));
    }
    scales.assign(axes.size(), scale);
    for (size_t i = 0; i < axes.size(); ++i) {
      sizes[i] = scale * g.SizeOf(x, axes[i]) + 0.5;
    }
  }
  resize.axes.assign(axes.begin(), axes.end());
  resize.sizes = std::move(sizes);
  resize.scales = std::move(scales);
  if (IsReal(x.type) || resize.interpolation == op::Interpolation::kNearest)
    return g.Apply(resize, {x});
  // ONNX Runtime rounds towards zero, unless it antialiases. The nudge keeps a
  // rounding error from taking a whole number down by one.
  constexpr float kNudge = 1 + 0x1p-21F;
  const Tensor y = g.Apply(resize, {g.Cast(x, DataType::kFloat32)});
  return g.Cast(resize.antialias
                    ? g.Unary(op::Function::kRound, y)
                    : g.Activate(y, ActivationKind::kLinear, {kNudge, 0}),
                x.type);
}

}  // namespace

std::span<const Converter> ResampleConverters() {
  static constexpr Converter kConverters[] = {
      {"GridSample", Alike<op::GridSample>},
      {"Pad", Pad},
      {"Resize", Resize},
      {"Upsample", Resize},
  };
  return kConverters;
}

}  // namespace convd::importer
