// Converts the operators that make, measure and rearrange tensors.
#include <algorithm>
#include <utility>

#include "graph/onnx/onnx_node.h"
#include "graph/ops/depth_to_space.h"
#include "graph/ops/reshape.h"
#include "graph/ops/slice.h"
#include "graph/ops/split.h"

namespace convd::importer {
namespace {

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
  if (n.IsRead(1)) {
    const DataType type = n.opset < 10 ? n.In(0).type : DataType::kBool;
    n.outputs[1] = n.g.Expand(n.g.Number(1, type), n.g.ShapeOf(n.In(0)));
  }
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
    return n.g.Integer(Product(shape));
  }
  const op::SliceRange range = op::ResolveSlice(
      n.Int("start", 0), n.Int("end", kMaxRank), 1, std::ssize(shape));
  return n.g.Make({DataType::kInt64, {range.count}},
                  [&](int64_t index) { return shape[range.first + index]; });
}

Tensor Range(OnnxNode& n) {
  const Scalars bounds = {n.One("start", 0), n.One("limit", 1),
                          n.One("delta", 2)};
  const Scalar count = AtLeastZero(
      Compute(SizeOperation::kCeil, (bounds[1] - bounds[0]) / bounds[2]));
  const DataType type = n.In(0).type;
  // Only a short one may hold formulas, which op::Range would not fold to.
  constexpr double kMostFormulas = 1024;
  if (!count.known() ||
      (count.number > kMostFormulas && type != DataType::kFloat64)) {
    return n.g.Range(type, bounds[0], bounds[2], count);
  }
  return n.g.Make({type, n.g.Known({count})}, [&](int64_t index) {
    return bounds[0] + bounds[2] * static_cast<double>(index);
  });
}

Tensor Reshape(OnnxNode& n) {
  const Scalars shape = n.List("shape", 1);
  const bool has_zero =
      std::ranges::any_of(shape, [](const Scalar& x) { return x.Is(0); });
  return n.g.Apply(op::Reshape{shape, n.Int("allowzero", 0) != 0 && has_zero},
                   {n.In(0)});
}

Tensor Flatten(OnnxNode& n) {
  const Scalars shape = n.g.ShapeOf(n.In(0));
  const int rank = n.In(0).rank;
  const int64_t axis = n.Int("axis", 1);
  const size_t outer = axis == rank ? rank : n.g.Axis(axis, rank);
  return n.g.Reshape(n.In(0), {Product(std::span(shape).first(outer)), -1});
}

Tensor Squeeze(OnnxNode& n) {
  const Tensor x = n.In(0);
  std::vector<int> axes = n.g.Keep(ResolveAxes(n.Ints("axes", 1), x.rank));
  if (axes.empty()) {
    const Scalars shape = n.g.ShapeOf(x);
    // The rank may not depend on the request, so an axis of a free size stays.
    for (int axis = 0; axis < x.rank; ++axis) {
      if (shape[axis].Is(1)) axes.push_back(axis);
    }
  }
  return n.g.Without(x, axes);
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
      n.g.Keep(ResolveAxes(n.AxesOr(3, starts.size()), x.rank));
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
  if (sizes.empty() && count > 0) {
    const Scalar whole = g.SizeOf(x, axis);
    const auto parts = static_cast<double>(count);
    sizes.assign(count, Compute(SizeOperation::kCeil, whole / parts));
    // From opset 18, the last part may be smaller.
    if (n.opset >= 18) sizes.back() = whole - sizes[0] * (parts - 1);
  }
  if (std::ssize(sizes) != count) {
    return g.Refuse("split needs a size for each output");
  }
  const std::vector<Tensor> parts = g.ApplyAll(op::Split{axis, sizes}, {x});
  n.outputs.assign(parts.begin(), parts.end());
  return parts[0];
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
      {"ConstantOfShape", ConstantOfShape},
      {"DepthToSpace", DepthToSpace},
      {"Dropout", Dropout},
      {"Expand", Expand},
      {"Flatten", Flatten},
      {"Identity", Identity},
      {"Range", Range},
      {"Reshape", Reshape},
      {"Shape", ShapeOf},
      {"Size", ShapeOf},
      {"Slice", Slice},
      {"SpaceToDepth", SpaceToDepth},
      {"Split", Split},
      {"Squeeze", Squeeze},
      {"Tile", Tile},
      {"Transpose", Transpose},
      {"Unsqueeze", Unsqueeze},
  };
  return kConverters;
}

}  // namespace convd::importer
