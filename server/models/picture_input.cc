#include "server/models/picture_input.h"

#include <utility>

#include "absl/strings/str_cat.h"
#include "graph/graph.h"
#include "graph/ops/activation.h"
#include "graph/ops/cast.h"
#include "graph/ops/resize.h"
#include "graph/ops/slice.h"
#include "graph/ops/transpose.h"
#include "graph/proto/writer.h"

namespace convd {
namespace {

constexpr float kPillowsCubicCoefficient = -0.5F;

Scalar Floor(const Scalar& x) { return Compute(SizeOperation::kFloor, x); }

// The height and the width after the resize, as numbers or as formulas.
std::pair<Scalar, Scalar> ResizedSizes(const PictureInput& input,
                                       const Scalar& height,
                                       const Scalar& width) {
  if (!input.resize) return {height, width};
  const Scalar least_height = input.resize->height;
  const Scalar least_width = input.resize->width;
  if (input.stretch) return {least_height, least_width};
  return {Compute(SizeOperation::kMaximum, least_height,
                  Floor(least_width * height / width)),
          Compute(SizeOperation::kMaximum, least_width,
                  Floor(least_height * width / height))};
}

// Half of a whole number, with ties to even as Python's round has them.
Scalar RoundedHalf(const Scalar& x) {
  return Floor(x / 2) + Floor((x + 1) / 4) - Floor(x / 4);
}

}  // namespace

std::string PictureInput::key() const {
  const PictureSize first = resize.value_or(PictureSize());
  const PictureSize second = crop.value_or(PictureSize());
  return ToString(Shape{static_cast<int>(layout), channels, stretch, bicubic,
                        first.height, first.width, second.height,
                        second.width});
}

PictureSize PictureInput::Resized(PictureSize picture) const {
  const auto [height, width] =
      ResizedSizes(*this, picture.height, picture.width);
  return {static_cast<int64_t>(height.number),
          static_cast<int64_t>(width.number)};
}

std::optional<PictureInput> PictureInputFor(const TensorDesc& input) {
  const Shape& shape = input.shape;
  if (input.type != DataType::kUint8 || shape.size() != 4) return std::nullopt;
  const auto is_channels = [](int64_t size) { return size == 1 || size == 3; };
  const bool is_last = is_channels(shape[3]);
  if (!is_last && !is_channels(shape[1])) return std::nullopt;
  PictureInput picture{.layout = is_last ? Layout::kNhwc : Layout::kNchw,
                       .channels = shape[is_last ? 3 : 1]};
  const PictureSize size{shape[is_last ? 1 : 2], shape[is_last ? 2 : 3]};
  if (size.height > 0 && size.width > 0) picture.resize = picture.crop = size;
  return picture;
}

v1::Graph ResizingGraph(const PictureInput& input) {
  Graph graph;
  Value* x = graph.AddInput(
      "picture", TensorDesc{DataType::kUint8, {-1, -1, -1, input.channels}});
  const auto [height, width] =
      ResizedSizes(input, Scalar(Formula{AxisOf{x->id, 1}}),
                   Scalar(Formula{AxisOf{x->id, 2}}));
  const auto apply = [&](Operator op) {
    x = graph.Add(std::move(op), {x}).output();
    x->name = absl::StrCat("step", x->id);
  };
  const auto resize = [&](int64_t axis, const Scalar& size, int64_t kept) {
    apply(op::Cast{DataType::kFloat32});
    apply(op::Resize{.axes = {axis},
                     .sizes = {size},
                     .interpolation = input.bicubic
                                          ? op::Interpolation::kCubic
                                          : op::Interpolation::kLinear,
                     .cubic_coefficient = kPillowsCubicCoefficient,
                     .exclude_outside = true,
                     .antialias = true});
    if (kept > 0) {
      const Scalar start = RoundedHalf(size - kept);
      apply(op::Slice{{axis}, {start}, {start + kept}, {1}});
    }
    apply(op::Activation::Linear(1, 0.5));
    apply(op::Cast{DataType::kUint8});
  };
  if (input.resize) {
    // Pillow resizes the width first, and rounds to bytes after each axis.
    const PictureSize crop = input.crop.value_or(PictureSize());
    resize(2, width, crop.width);
    resize(1, height, crop.height);
  }
  if (input.layout == Layout::kNchw) apply(op::Transpose{{0, 3, 1, 2}});
  graph.AddOutput(x);
  return WriteGraph(graph);
}

}  // namespace convd
