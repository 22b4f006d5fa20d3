// Converts the operators that make, measure and rearrange tensors.
#include <algorithm>
#include <utility>

#include "common/infer.h"
#include "server/onnx/node.h"

namespace convd::importer {
namespace {

constexpr double kEnd = 0x1p40;  // Past that of any axis.

Scalar Product(const Scalars& factors, size_t begin, size_t end) {
  Scalar product = 1;
  for (size_t i = begin; i < end; ++i) product = product * factors[i];
  return product;
}

Scalar AtLeastZero(const Scalar& x) {
  return Compute(SizeOperation::kMaximum, x, 0);
}

// Input `input`, or else the first `count`.
Shape AxesOr(const Node& n, size_t input, size_t count) {
  Shape axes = n.Ints("axes", input);
  if (axes.empty()) {
    while (axes.size() < count) axes.push_back(std::ssize(axes));
  }
  return axes;
}

Value Constant(Node& n) {
  for (const auto& [name, attribute] : n.attributes) {
    if (name.starts_with("value") && attribute.value.host)
      return n.Read(name)->value;
  }
  return n.Unsupported("a value that is not made of dense numbers");
}

Value ConstantOfShape(Node& n) {
  const Value value = n.Has("value") ? Constant(n) : n.w.Number(0);
  return n.w.Expand(n.w.Reshape(value, {}), n.List("shape", 0));
}

Value Identity(Node& n) { return n.In(0); }

Value Dropout(Node& n) {
  if (n.Real("training_mode", 0, 2) != 0 || n.Int("is_test", 1) == 0) {
    return n.Unsupported("training_mode");
  }
  n.Ignore({"ratio", "seed"});  // Only training uses them.
  n.outputs_are_independent = true;
  return n.In(0);
}

Value Cast(Node& n) {
  n.Ignore({"saturate", "round_mode"});  // They are about the 8-bit floats.
  if (n.Is("CastLike")) return n.w.Cast(n.In(0), n.In(1).type);
  if (n.Int("to", 0) != kOnnxBool) {
    return n.w.Cast(n.In(0), n.w.Keep(TypeOf(n.Int("to", 0))));
  }
  return n.w.Zip({n.In(0)}, DataType::kUint8, [](const Scalars& x) {
    return 1 - Compute(SizeOperation::kEqual, x[0], 0);
  });
}

Value ShapeOf(Node& n) {
  const Scalars shape = n.w.ShapeOf(n.In(0));
  if (n.Is("Size")) {
    return n.w.Make({DataType::kInt64},
                    [&](int64_t) { return Product(shape, 0, shape.size()); });
  }
  const SliceRange range = ResolveSlice(
      n.Int("start", 0), n.Int("end", kMaxRank), 1, std::ssize(shape));
  return n.w.Make({DataType::kInt64, {range.count}},
                  [&](int64_t index) { return shape[range.first + index]; });
}

Value Range(Node& n) {
  Scalars bounds;
  for (const size_t input : {0, 1, 2}) {
    const Scalars list = n.List("start, limit or delta", input);
    if (list.size() != 1) return n.w.Refuse("each input must be one number");
    bounds.push_back(list[0]);
  }
  const Scalar count = AtLeastZero(
      Compute(SizeOperation::kCeil, (bounds[1] - bounds[0]) / bounds[2]));
  const DataType type = n.In(0).type;
  if (!count.known()) return n.w.Range(type, bounds[0], bounds[2], count);
  return n.w.Make({type, n.w.Known({count})}, [&](int64_t index) {
    return bounds[0] + bounds[2] * static_cast<double>(index);
  });
}

Value Reshape(Node& n) {
  const Scalars shape = n.List("shape", 1);
  if (n.Int("allowzero", 0) != 0 &&
      std::ranges::any_of(shape, [](const Scalar& x) { return x.Is(0); })) {
    return n.Unsupported("an empty tensor");
  }
  return n.w.Reshape(n.In(0), shape);
}

Value Flatten(Node& n) {
  const Scalars shape = n.w.ShapeOf(n.In(0));
  const int rank = n.In(0).rank;
  const int64_t axis = n.Int("axis", 1);
  return n.w.Reshape(
      n.In(0),
      {Product(shape, 0, axis == rank ? rank : n.w.Axis(axis, rank)), -1});
}

Value Without(Writer& w, const Value& x, const std::vector<int>& axes) {
  Scalars shape;
  for (int axis = 0; axis < x.rank; ++axis) {
    if (std::ranges::count(axes, axis) == 0) shape.push_back(w.SizeOf(x, axis));
  }
  return w.Reshape(x, shape);
}

Value Squeeze(Node& n) {
  const Value x = n.In(0);
  std::vector<int> axes = n.w.Keep(ResolveAxes(n.Ints("axes", 1), x.rank));
  if (axes.empty()) {
    if (!x.host) {
      return n.w.Fail(absl::UnimplementedError(
          "leaving out axes, for data, is not supported: export squeeze(dim) "
          "or flatten(1)"));
    }
    for (int axis = 0; axis < x.rank; ++axis) {
      if (x.host->desc.shape[axis] == 1) axes.push_back(axis);
    }
  }
  return Without(n.w, x, axes);
}

Value Unsqueeze(Node& n) {
  Scalars shape = n.w.ShapeOf(n.In(0));
  const Shape given = n.Ints("axes", 1);
  std::vector<int> axes =
      n.w.Keep(ResolveAxes(given, shape.size() + given.size()));
  std::ranges::sort(axes);
  for (const int axis : axes) shape.insert(shape.begin() + axis, 1);
  return n.w.Reshape(n.In(0), shape);
}

Value Transpose(Node& n) {
  Shape axes = n.Ints("perm");
  if (!n.Has("perm")) {
    for (int axis = n.In(0).rank; axis-- > 0;) axes.push_back(axis);
  }
  return n.w.Transpose(n.In(0), axes);
}

Value Expand(Node& n) { return n.w.Expand(n.In(0), n.List("shape", 1)); }

Value Tile(Node& n) {
  Writer& w = n.w;
  Value x = n.In(0);
  const Scalars repeats = n.List("repeats", 1);
  if (std::ssize(repeats) != x.rank) {
    return w.Refuse("repeats needs a value for each axis");
  }
  for (int axis = 0; axis < x.rank; ++axis) {
    if (repeats[axis].Is(1)) continue;
    Scalars tiled = w.ShapeOf(x);
    Scalars shape = tiled;
    tiled[axis] = tiled[axis] * repeats[axis];
    shape.insert(shape.begin() + axis, 1);
    x = w.Reshape(x, shape);
    shape[axis] = repeats[axis];
    x = w.Reshape(w.Expand(x, shape), tiled);
  }
  return x;
}

Value Concat(Node& n) { return n.w.Concat(n.AllInputs(), n.Int("axis", 1)); }

Value Slice(Node& n) {
  Value x = n.In(0);
  const Scalars starts = n.List("starts", 1);
  const Scalars ends = n.List("ends", 2);
  const std::vector<int> axes =
      n.w.Keep(ResolveAxes(AxesOr(n, 3, starts.size()), x.rank));
  Shape steps = n.Ints("steps", 4);
  if (steps.empty()) steps.assign(axes.size(), 1);
  if (starts.size() != axes.size() || ends.size() != axes.size() ||
      steps.size() != axes.size()) {
    return n.w.Refuse("starts, ends, axes and steps differ in length");
  }
  for (size_t i = 0; i < axes.size(); ++i) {
    x = n.w.Slice(x, axes[i], starts[i], ends[i], steps[i]);
  }
  return x;
}

Value Split(Node& n) {
  Writer& w = n.w;
  const Value x = n.In(0);
  const int axis = w.Axis(n.Int("axis", 0), x.rank);
  Scalars sizes = n.List("split", 1);
  const int64_t count = std::ssize(n.outputs);
  if (n.Int("num_outputs", count) != count) {
    return w.Refuse("num_outputs is ", n.Int("num_outputs", count),
                    ", but it has ", count, " outputs");
  }
  if (sizes.empty()) {
    const Scalar whole = w.SizeOf(x, axis);
    const auto parts = static_cast<double>(count);
    sizes.assign(count, Compute(SizeOperation::kCeil, whole / parts));
    // From opset 18, the last part may be smaller.
    if (n.opset >= 18) sizes.back() = whole - sizes[0] * (parts - 1);
  }
  if (std::ssize(sizes) != count) {
    return w.Refuse("split needs a size for each output");
  }
  std::ranges::copy(w.Split(x, axis, sizes), n.outputs.begin());
  return *n.outputs[0];
}

Value Gather(Node& n) {
  Writer& w = n.w;
  const Value x = n.In(0);
  const int axis = w.Axis(n.Int("axis", 0), x.rank);
  if (n.In(1).rank > 1) return n.Unsupported("a matrix of indices");
  std::vector<Value> parts;
  for (const Scalar& index : n.List("indices", 1)) {
    const Scalar last = Compute(SizeOperation::kEqual, index, -1);
    const Value& part =
        parts.emplace_back(w.Slice(x, axis, index, index + 1 + last * kEnd));
    if (part.host && part.host->data.empty()) {
      return w.Refuse("the index ", index.number, " is out of range");
    }
  }
  const Value y = w.Concat(std::move(parts), axis);
  return n.In(1).rank == 0 ? Without(w, y, {axis}) : y;
}

// Removes the cells that negative pads stand for.
Value Crop(Writer& w, const Value& x, int axis, const Scalar& before,
           const Scalar& after) {
  const Scalar front = AtLeastZero(0 - before);
  const Scalar back = AtLeastZero(0 - after);
  if (front.Is(0) && back.Is(0)) return x;
  return w.Slice(x, axis, front, AtLeastZero(w.SizeOf(x, axis) - back));
}

Value Pad(Node& n) {
  v1::Node node;
  v1::Pad& pad = *node.mutable_op()->mutable_pad();
  pad.set_mode(static_cast<v1::PadMode>(
      1 + n.Choice("mode", {"constant", "edge", "reflect", "wrap"})));
  pad.set_value(n.Real("value", 0, 2));
  Scalars pads = n.List(n.opset < 2 ? "paddings" : "pads", 1);
  const Shape axes = AxesOr(n, 3, n.In(0).rank);
  if (pads.size() != 2 * axes.size()) {
    return n.w.Refuse("pads needs two values for each axis");
  }
  Value x = n.In(0);
  if (pad.mode() == v1::PAD_MODE_REFLECT || pad.mode() == v1::PAD_MODE_WRAP) {
    // ONNX crops first, so these modes repeat only the cells that are left.
    for (size_t i = 0; i < axes.size(); ++i) {
      x = Crop(n.w, x, n.w.Axis(axes[i], x.rank), pads[i],
               pads[axes.size() + i]);
    }
    std::ranges::transform(pads, pads.begin(), AtLeastZero);
  }
  for (size_t i = 0; i < axes.size(); ++i) {
    pad.add_axes(axes[i]);
    n.w.SetSize(pads[i], *pad.add_before());
    n.w.SetSize(pads[axes.size() + i], *pad.add_after());
  }
  return n.w.Emit(std::move(node), x);
}

void ReadResizeModes(const Node& n, v1::Resize& resize) {
  resize.set_interpolation(static_cast<v1::Interpolation>(
      1 + n.Choice("mode", {"nearest", "linear", "cubic"})));
  if (n.opset < 11 || n.Is("Upsample")) {
    resize.set_coordinates(v1::COORDINATES_ASYMMETRIC);
    resize.set_nearest_mode(v1::NEAREST_MODE_CEIL_IF_SHRINKING);
    return;
  }
  resize.set_coordinates(static_cast<v1::Coordinates>(
      1 + n.Choice("coordinate_transformation_mode",
                   {"half_pixel", "half_pixel_symmetric", "pytorch_half_pixel",
                    "align_corners", "asymmetric", "tf_crop_and_resize"})));
  resize.set_nearest_mode(static_cast<v1::NearestMode>(
      1 + n.Choice("nearest_mode", {"round_prefer_floor", "round_prefer_ceil",
                                    "floor", "ceil"})));
  resize.set_cubic_coefficient(
      static_cast<float>(n.Real("cubic_coeff_a", -0.75)));
  resize.set_exclude_outside(n.Int("exclude_outside", 0) != 0);
  resize.set_antialias(n.Int("antialias", 0) != 0);
  if (resize.coordinates() != v1::COORDINATES_TF_CROP_AND_RESIZE) {
    n.Ignore({"extrapolation_value"});  // No output lies outside the input.
    return;
  }
  resize.set_extrapolation_value(
      static_cast<float>(n.Real("extrapolation_value", 0)));
  const Scalars region = n.List("roi", 1);
  n.w.Known(region);
  for (const Scalar& bound : region) {
    resize.add_region(static_cast<float>(bound.number));
  }
}

Value Resize(Node& n) {
  Writer& w = n.w;
  const Value x = n.In(0);
  v1::Node node;
  v1::Resize& resize = *node.mutable_op()->mutable_resize();
  ReadResizeModes(n, resize);
  const std::vector<int> axes =
      w.Keep(ResolveAxes(AxesOr(n, Node::kNoInput, x.rank), x.rank));
  Scalars sizes = n.List("sizes", 3);
  Scalars scales;
  if (sizes.empty()) {
    scales = n.List("scales", n.opset < 11 || n.Is("Upsample") ? 1 : 2);
  }
  if (sizes.size() + scales.size() != axes.size()) {
    return w.Refuse("sizes or scales needs a value for each axis");
  }
  const int policy = n.Choice("keep_aspect_ratio_policy",
                              {"stretch", "not_larger", "not_smaller"});
  if (policy != 0 && !sizes.empty()) {
    Scalar scale = policy == 1 ? kEnd : 0;
    for (size_t i = 0; i < axes.size(); ++i) {
      scale = Compute(
          policy == 1 ? SizeOperation::kMinimum : SizeOperation::kMaximum,
          scale, sizes[i] / w.SizeOf(x, axes[i]));
    }
    scales.assign(axes.size(), scale);
    for (size_t i = 0; i < axes.size(); ++i) {
      sizes[i] = scale * w.SizeOf(x, axes[i]) + 0.5;
    }
  }
  resize.mutable_axes()->Assign(axes.begin(), axes.end());
  for (const Scalar& size : sizes) w.SetSize(size, *resize.add_sizes());
  for (const Scalar& scale : scales) w.SetSize(scale, *resize.add_scales());
  return w.Emit(std::move(node), x);
}

Value DepthToSpace(Node& n) {
  v1::Node node;
  v1::DepthToSpace& shuffle = *node.mutable_op()->mutable_depth_to_space();
  shuffle.set_block(n.Int("blocksize", 0));
  shuffle.set_channels_first(n.Choice("mode", {"DCR", "CRD"}) == 1);
  return n.w.Emit(std::move(node), n.In(0));
}

Value SpaceToDepth(Node& n) {
  Writer& w = n.w;
  const Value x = n.In(0);
  const Scalar block = static_cast<double>(n.Int("blocksize", 0));
  const Scalar height = w.SizeOf(x, 2) / block;
  const Scalar width = w.SizeOf(x, 3) / block;
  const Value split = w.Reshape(x, {0, 0, height, block, width, block});
  return w.Reshape(w.Transpose(split, {0, 3, 5, 1, 2, 4}),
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
