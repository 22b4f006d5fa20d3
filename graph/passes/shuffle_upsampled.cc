// A 3x3 convolution of an image whose pixels were each repeated 2x2 times, as
// in a VAE's decoder, has only 2x2 different pixels in each window. This makes
// it four 2x2 convolutions of the small image, one for each pixel of a block,
// and a DepthToSpace. An output then takes 4 products in place of 9.
//
// Along one axis, with the taps a, b and c:
//   y[2i]     = a x[i - 1] + (b + c) x[i]
//   y[2i + 1] = (a + b) x[i] + c x[i + 1]
#include <optional>

#include "common/status_macros.h"
#include "graph/ops/concat.h"
#include "graph/ops/depth_to_space.h"
#include "graph/ops/resize.h"
#include "graph/passes/layers.h"
#include "graph/passes/pass.h"
#include "graph/passes/shuffles.h"

namespace convd::pass {
namespace {

constexpr int kRank = 4;
// With fewer channels or filters, the products take less time than the four
// reads of the input and the DepthToSpace.
constexpr int64_t kLeastChannels = 64;
// On fewer pixels, reading the weights takes the time, and those grow by 16/9.
constexpr int64_t kLeastPixels = 256;

// Whether the resize's modes give output i the cell floor(i / factor), on an
// axis of any size that they enlarge by `factor`.
bool RepeatsCells(op::Resize resize, int factor) {
  if (!resize.region.empty()) return false;
  resize.axes = {0};
  resize.sizes = {};
  resize.scales = {Scalar(factor)};
  const TensorType row{.shape = {2}};
  const AxisMap map = (*resize.Resolve({"resize", {&row}}, 0))->map;
  // With this slope, what holds for the first cell holds for all.
  return map.slope * factor == 1 &&
         resize.NearestCell(map.offset, factor) == 0 &&
         resize.NearestCell(map.offset + 1 - map.slope, factor) == 0;
}

// Whether the resize that gives `value` repeats each pixel 2x2 times, and
// changes nothing else.
bool DoublesPixels(const Value* value, Layout layout) {
  const op::Resize& resize = *value->From<op::Resize>();
  const std::optional<TensorType>& small = value->producer->inputs[0]->type;
  const auto axes = ResolveAxes(resize.axes, kRank);
  if (!axes.ok()) return false;
  int doubled = 0;
  for (size_t i = 0; i < axes->size(); ++i) {
    const int axis = (*axes)[i];
    const bool is_spatial = axis != 0 && axis != op::ChannelAxis(layout, kRank);
    const int factor = is_spatial ? 2 : 1;
    const bool scale_fits =
        resize.scales.empty() || resize.scales[i].Is(factor);
    const bool size_fits =
        resize.sizes.empty() ||
        (value->type && value->type->rank() == kRank &&
         value->type->shape[axis] == small->shape[axis] * factor);
    if (!scale_fits || !size_fits || !RepeatsCells(resize, factor))
      return false;
    doubled += is_spatial ? 1 : 0;
  }
  return doubled == 2;
}

// Whether it is a 3x3 convolution that pads one pixel on each side.
bool IsPlain3x3(const op::Layer& layer) {
  const Convolution* conv = layer.convolution();
  if (conv == nullptr || conv->transposed) return false;
  const Problem p = ProblemOf(layer);
  const Shape one_pixel = {1, 1};
  return FilterShapeOf(layer).rank == 2 && p.filter == Dims{1, 3, 3} &&
         p.stride == kOnes && p.dilation == kOnes &&
         (conv->padding_mode != PaddingMode::kExplicit ||
          (conv->pads_before == one_pixel && conv->pads_after == one_pixel));
}

// Empty if the layer of `node` can read the input of the resize before it.
std::string_view ReasonToDecline(const Node& node) {
  const op::Layer& layer = *node.As<op::Layer>();
  const Value* large = node.inputs[0];
  const std::optional<TensorType>& small = large->producer->inputs[0]->type;
  if (const auto reason = ReasonNotToShuffle(node); !reason.empty())
    return reason;
  if (!DoublesPixels(large, layer.layout))
    return "the resize does not just repeat each pixel 2x2 times";
  if (large->only_user() == nullptr)
    return "the resized image is needed elsewhere too";
  const Problem p = ProblemOf(layer);
  if (std::min(p.in_channels, p.out_channels) < kLeastChannels)
    return "it has too few channels or filters to gain";
  if (node.output()->type) {
    const auto sides =
        std::span(small->shape).subspan(op::FirstSpatialAxis(layer.layout), 2);
    if (AlwaysBelow(Product(sides), kLeastPixels))
      return "the image has too few pixels to gain";
  }
  if (p.weight_type == DataType::kFloat16) {
    if (!small || small->element != DataType::kFloat16)
      return "sums of float16 weights are too coarse for float32 data";
    if (4 * MagnitudesOf(p.weight_type, *layer.data[Slot::kWeights]).most >=
        kFloat16Overflows)
      return "sums of its weights could overflow in float16";
  }
  return {};
}

// The layer for the pixel at `row` and `column` of each block.
absl::StatusOr<op::Layer> LayerOfPixel(op::Layer layer, int64_t row,
                                       int64_t column,
                                       const PassContext& context) {
  const Problem p = ProblemOf(layer);
  const WeightStrides strides = p.weight_strides();
  const auto sum_of_taps = [&](int64_t i, auto old) {
    const int64_t first = i / 4 / p.in_channels * strides.out +
                          i / 4 % p.in_channels * strides.in_outer;
    double sum = 0;
    for (int64_t y = 0; y < 3; ++y) {
      for (int64_t x = 0; x < 3; ++x) {
        const int64_t tap = (y + 1 - row) / 2 * 2 + (x + 1 - column) / 2;
        if (tap == i % 4)
          sum +=
              old(first + y * strides.taps[kHeight] + x * strides.taps[kWidth]);
      }
    }
    return sum;
  };
  RETURN_IF_ERROR(Refill(layer, Slot::kWeights,
                         {p.out_channels, p.in_channels, 2, 2}, sum_of_taps,
                         context));
  layer.operation = Convolution{.pads_before = {1 - row, 1 - column},
                                .pads_after = {row, column}};
  return layer;
}

}  // namespace

absl::Status ShuffleUpsampled(Graph& graph, PassContext& context) {
  return ForEachNode(graph, [&](Node& node) -> absl::Status {
    const auto* layer = node.As<op::Layer>();
    if (layer == nullptr || !IsPlain3x3(*layer)) return absl::OkStatus();
    const auto* resize = node.inputs[0]->From<op::Resize>();
    if (resize == nullptr ||
        resize->interpolation != op::Interpolation::kNearest)
      return absl::OkStatus();
    if (const auto reason = ReasonToDecline(node); !reason.empty()) {
      context.Decline(node, reason);
      return absl::OkStatus();
    }
    Inserter insert(graph, node);
    std::vector<Value*> pixels;
    for (int pixel = 0; pixel < 4; ++pixel) {
      ASSIGN_OR_RETURN(const op::Layer part,
                       LayerOfPixel(*layer, pixel / 2, pixel % 2, context));
      pixels.push_back(insert(part, node.inputs[0]->producer->inputs));
    }
    Value* blocks = insert(op::Concat{op::ChannelAxis(layer->layout, kRank)},
                           std::move(pixels));
    graph.Rewrite(node, op::DepthToSpace{layer->layout, 2}, {blocks});
    ++context.rewrites;
    return absl::OkStatus();
  });
}

}  // namespace convd::pass
