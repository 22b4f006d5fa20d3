// Converts the operators that make, measure and rearrange tensors.
#include <algorithm>
#include <utility>

#include "graph/onnx/onnx_node.h"
#include "graph/ops/depth_to_space.h"
#include "graph/ops/grid_sample.h"
#include "graph/ops/pad.h"
#include "graph/ops/resize.h"
#include "graph/ops/slice.h"
#include "graph/ops/split.h"

namespace convd::importer {
namespace {

Scalar Product(const Scalars& factors, size_t begin, size_t end) {
  Scalar product = 1;
  for (size_t i = begin; i < end; ++i) product = product * factors[i];
  return product;
}

Scalar AtLeastZero(const Scalar& x) {
  return Compute(SizeOperation::kMaximum, x, 0);
}

// Input `input`, or else the first `count`.
Shape AxesOr(const OnnxNode& n, size_t input, size_t count) {
  Shape axes = n.Ints("axes", input);
  if (axes.empty()) {
    while (axes.size() < count) axes.push_back(std::ssize(axes));
  }
  return axes;
}

Tensor Constant(OnnxNode& n) {
  for (const auto& [name, attribute] : n.attributes) {
    if (name.starts_with("value") && attribute.value.host)
      return n.Read(name)->value;
  }
  return n.Unsupported("a value that is not made of dense numbers");
}

Tensor ConstantOfShape(OnnxNode& n) {
  const Tensor value = n.Has("value") ? Constant(n) : n.g.Number(0);
  return n.g.Expand(n.g.Reshape(value, {}), n.List("shape", 0));
}

Tensor Identity(OnnxNode& n) { return n.In(0); }

Tensor Dropout(OnnxNode& n) {
  if (n.Real("training_mode", 0, 2) != 0 || n.Int("is_test", 1) == 0) {
    return n.Unsupported("training_mode");
  }
  n.Ignore({"ratio", "seed"});  // Only training uses them.
  n.outputs_are_independent = true;
  return n.In(0);
}

Tensor Cast(OnnxNode& n) {
  n.Ignore({"saturate", "round_mode"});  // They are about the 8-bit floats.
  if (n.Is("CastLike")) return n.g.Cast(n.In(0), n.In(1).type);
  return n.g.Cast(n.In(0), n.g.Keep(TypeOfOnnx(n.Int("to", 0))));
}

Tensor ShapeOf(OnnxNode& n) {
  const Scalars shape = n.g.ShapeOf(n.In(0));
  if (n.Is("Size")) {
    return n.g.Make({DataType::kInt64},
                    [&](int64_t) { return Product(shape, 0, shape.size()); });
  }
  const op::SliceRange range = op::ResolveSlice(
      n.Int("start", 0), n.Int("end", kMaxRank), 1, std::ssize(shape));
  return n.g.Make({DataType::kInt64, {range.count}},
                  [&](int64_t index) { return shape[range.first + index]; });
}

Tensor Range(OnnxNode& n) {
  Scalars bounds;
  for (const size_t input : {0, 1, 2}) {
    const Scalars list = n.List("start, limit or delta", input);
    if (list.size() != 1) return n.g.Refuse("each input must be one number");
    bounds.push_back(list[0]);
  }
  const Scalar count = AtLeastZero(
      Compute(SizeOperation::kCeil, (bounds[1] - bounds[0]) / bounds[2]));
  const DataType type = n.In(0).type;
  if (!count.known()) return n.g.Range(type, bounds[0], bounds[2], count);
  return n.g.Make({type, n.g.Known({count})}, [&](int64_t index) {
    return bounds[0] + bounds[2] * static_cast<double>(index);
  });
}

Tensor Reshape(OnnxNode& n) {
  const Scalars shape = n.List("shape", 1);
  if (n.Int("allowzero", 0) != 0 &&
      std::ranges::any_of(shape, [](const Scalar& x) { return x.Is(0); })) {
    return n.Unsupported("an empty tensor");
  }
  return n.g.Reshape(n.In(0), shape);
}

Tensor Flatten(OnnxNode& n) {
  const Scalars shape = n.g.ShapeOf(n.In(0));
  const int rank = n.In(0).rank;
  const int64_t axis = n.Int("axis", 1);
  return n.g.Reshape(
      n.In(0),
      {Product(shape, 0, axis == rank ? rank : n.g.Axis(axis, rank)), -1});
}

Tensor Without(GraphBuilder& g, const Tensor& x, const std::vector<int>& axes) {
  Scalars shape;
  for (int axis = 0; axis < x.rank; ++axis) {
    if (std::ranges::count(axes, axis) == 0) shape.push_back(g.SizeOf(x, axis));
  }
  return g.Reshape(x, shape);
}

Tensor Squeeze(OnnxNode& n) {
  const Tensor x = n.In(0);
  std::vector<int> axes = n.g.Keep(ResolveAxes(n.Ints("axes", 1), x.rank));
  if (axes.empty()) {
    const Scalars shape = n.g.ShapeOf(x);
    if (!std::ranges::all_of(shape, &Scalar::known)) {
      return n.g.Fail(absl::UnimplementedError(
          "leaving out axes, for data of a free size, is not supported: export "
          "squeeze(dim) or flatten(1)"));
    }
    for (int axis = 0; axis < x.rank; ++axis) {
      if (shape[axis].Is(1)) axes.push_back(axis);
    }
  }
  return Without(n.g, x, axes);
}

Tensor Unsqueeze(OnnxNode& n) {
  Scalars shape = n.g.ShapeOf(n.In(0));
  const Shape given = n.Ints("axes", 1);
  std::vector<int> axes =
      n.g.Keep(ResolveAxes(given, shape.size() + given.size()));
  std::ranges::sort(axes);
  for (const int axis : axes) shape.insert(shape.begin() + axis, 1);
  return n.g.Reshape(n.In(0), shape);
}

Tensor Transpose(OnnxNode& n) {
  Shape axes = n.Ints("perm");
  if (!n.Has("perm")) {
    for (int axis = n.In(0).rank; axis-- > 0;) axes.push_back(axis);
  }
  return n.g.Transpose(n.In(0), axes);
}

Tensor Expand(OnnxNode& n) { return n.g.Expand(n.In(0), n.List("shape", 1)); }

Tensor Tile(OnnxNode& n) {
  GraphBuilder& g = n.g;
  Tensor x = n.In(0);
  const Scalars repeats = n.List("repeats", 1);
  if (std::ssize(repeats) != x.rank) {
    return g.Refuse("repeats needs a value for each axis");
  }
  for (int axis = 0; axis < x.rank; ++axis) {
    if (repeats[axis].Is(1)) continue;
    Scalars tiled = g.ShapeOf(x);
    Scalars shape = tiled;
    tiled[axis] = tiled[axis] * repeats[axis];
    shape.insert(shape.begin() + axis, 1);
    x = g.Reshape(x, shape);
    shape[axis] = repeats[axis];
    x = g.Reshape(g.Expand(x, shape), tiled);
  }
  return x;
}

Tensor Concat(OnnxNode& n) {
  return n.g.Concat(n.AllInputs(), n.Int("axis", 1));
}

Tensor Slice(OnnxNode& n) {
  Tensor x = n.In(0);
  const Scalars starts = n.List("starts", 1);
  const Scalars ends = n.List("ends", 2);
  const std::vector<int> axes =
      n.g.Keep(ResolveAxes(AxesOr(n, 3, starts.size()), x.rank));
  Shape steps = n.Ints("steps", 4);
  if (steps.empty()) steps.assign(axes.size(), 1);
  if (starts.size() != axes.size() || ends.size() != axes.size() ||
      steps.size() != axes.size()) {
    return n.g.Refuse("starts, ends, axes and steps differ in length");
  }
  for (size_t i = 0; i < axes.size(); ++i) {
    x = n.g.Slice(x, axes[i], starts[i], ends[i], steps[i]);
  }
  return x;
}

Tensor Split(OnnxNode& n) {
  GraphBuilder& g = n.g;
  const Tensor x = n.In(0);
  const int axis = g.Axis(n.Int("axis", 0), x.rank);
  Scalars sizes = n.List("split", 1);
  const int64_t count = std::ssize(n.outputs);
  if (n.Int("num_outputs", count) != count) {
    return g.Refuse("num_outputs is ", n.Int("num_outputs", count),
                    ", but it has ", count, " outputs");
  }
  if (sizes.empty()) {
    const Scalar whole = g.SizeOf(x, axis);
    const auto parts = static_cast<double>(count);
    sizes.assign(count, Compute(SizeOperation::kCeil, whole / parts));
    // From opset 18, the last part may be smaller.
    if (n.opset >= 18) sizes.back() = whole - sizes[0] * (parts - 1);
  }
  if (std::ssize(sizes) != count) {
    return g.Refuse("split needs a size for each output");
  }
  // A device has no empty tensor, so such a part is an error, but only if it is
  // read.
  const auto is_left_out = [&](const Scalar& size) {
    return !x.host && size.Is(0);
  };
  Scalars kept = sizes;
  std::erase_if(kept, is_left_out);
  const std::vector<Tensor> parts = g.ApplyAll(op::Split{axis, kept}, {x});
  auto part = parts.begin();
  for (int64_t i = 0; i < count; ++i) {
    if (!is_left_out(sizes[i])) n.outputs[i] = *part++;
  }
  n.outputs_are_independent = true;
  return n.outputs[0].value_or(Tensor());
}

Tensor Gather(OnnxNode& n) {
  GraphBuilder& g = n.g;
  const Tensor x = n.In(0);
  const int axis = g.Axis(n.Int("axis", 0), x.rank);
  if (n.In(1).rank > 1) return n.Unsupported("a matrix of indices");
  std::vector<Tensor> parts;
  for (const Scalar& index : n.List("indices", 1)) {
    const Scalar last = Compute(SizeOperation::kEqual, index, -1);
    const Tensor& part = parts.emplace_back(
        g.Slice(x, axis, index, index + 1 + last * kPastAnySize));
    if (part.host && part.host->data.empty()) {
      return g.Refuse("the index ", index.number, " is out of range");
    }
  }
  const Tensor y = g.Concat(std::move(parts), axis);
  return n.In(1).rank == 0 ? Without(g, y, {axis}) : y;
}

// Removes the cells that negative pads stand for.
Tensor Crop(GraphBuilder& g, const Tensor& x, int axis, const Scalar& before,
            const Scalar& after) {
  const Scalar front = AtLeastZero(0 - before);
  const Scalar back = AtLeastZero(0 - after);
  if (front.Is(0) && back.Is(0)) return x;
  return g.Slice(x, axis, front, AtLeastZero(g.SizeOf(x, axis) - back));
}

Tensor Pad(OnnxNode& n) {
  op::Pad pad{.mode = n.Choice("mode", op::kPadModes),
              .value = n.Real("value", 0, 2)};
  Scalars pads = n.List(n.opset < 2 ? "paddings" : "pads", 1);
  const Shape axes = AxesOr(n, 3, n.In(0).rank);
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
  return n.g.Apply(pad, {x});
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
  const Scalars region = n.List("roi", 1);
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
      g.Keep(ResolveAxes(AxesOr(n, OnnxNode::kNoInput, x.rank), x.rank));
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
  return g.Apply(resize, {x});
}

Tensor DepthToSpace(OnnxNode& n) {
  return n.g.Apply(
      op::DepthToSpace{.block = n.Int("blocksize", 0),
                       .channels_first = n.Choice("mode", {"DCR", "CRD"}) == 1},
      {n.In(0)});
}

Tensor SpaceToDepth(OnnxNode& n) {
  GraphBuilder& g = n.g;
  const Tensor x = n.In(0);
  const Scalar block = static_cast<double>(n.Int("blocksize", 0));
  const Scalar height = g.SizeOf(x, 2) / block;
  const Scalar width = g.SizeOf(x, 3) / block;
  const Tensor split = g.Reshape(x, {0, 0, height, block, width, block});
  return g.Reshape(g.Transpose(split, {0, 3, 5, 1, 2, 4}),
                   {0, -1, height, width});
}

}  // namespace

std::span<const Converter> ShapeConverters() {
  static constexpr Converter kConverters[] = {
      {"Cast", Cast},
      {"CastLike", Cast},
      {"Concat", Concat},
      {"Constant", Constant},
      {"ConstantOfShape", ConstantOfShape, true},
      {"DepthToSpace", DepthToSpace},
      {"Dropout", Dropout},
      {"Expand", Expand},
      {"Flatten", Flatten},
      {"Gather", Gather},
      {"GridSample", Alike<op::GridSample>},
      {"Identity", Identity},
      {"Pad", Pad},
      {"Range", Range, true},
      {"Reshape", Reshape},
      {"Resize", Resize},
      {"Shape", ShapeOf},
      {"Size", ShapeOf},
      {"Slice", Slice},
      {"SpaceToDepth", SpaceToDepth},
      {"Split", Split},
      {"Squeeze", Squeeze},
      {"Tile", Tile},
      {"Transpose", Transpose},
      {"Unsqueeze", Unsqueeze},
      {"Upsample", Resize},
  };
  return kConverters;
}

}  // namespace convd::importer
