// Converts the operators that follow a detector's layers.
#include "graph/onnx/onnx_node.h"
#include "graph/ops/arg_sort.h"
#include "graph/ops/roi_align.h"
#include "graph/ops/suppress_boxes.h"

namespace convd::importer {
namespace {

using enum op::Function;

// From centers and sizes.
Tensor Corners(GraphBuilder& g, const Tensor& boxes) {
  const Tensor centers = g.Slice(boxes, 2, 0, 2);
  const Tensor reach =
      g.Binary(kMultiply, g.Slice(boxes, 2, 2, 4), g.Number(0.5));
  return g.Concat(
      {g.Binary(kSubtract, centers, reach), g.Binary(kAdd, centers, reach)}, 2);
}

// Each class of each image is one row of op::SuppressBoxes.
Tensor NonMaxSuppression(OnnxNode& n) {
  GraphBuilder& g = n.g;
  const Tensor boxes =
      n.Int("center_point_box", 0) != 0 ? Corners(g, n.In(0)) : n.In(0);
  const Tensor scores = n.In(1);
  if (boxes.rank != 3 || scores.rank != 3)
    return g.Refuse("the boxes and the scores must have three axes");
  const Scalar classes = g.SizeOf(scores, 1);
  const Scalar rows = g.SizeOf(scores, 0) * classes;
  const Scalar length = g.SizeOf(scores, 2);
  const Scalar asked = n.Has(2) ? n.One("max_output_boxes_per_class", 2) : 0;
  // "No limit" is written as 2^63 - 1, which shape rules cannot compare.
  const Scalar limit = Compute(SizeOperation::kMinimum, AtLeastZero(asked),
                               static_cast<double>(kMaxTensorElements));
  const Scalar most = Compute(SizeOperation::kMinimum, limit, length);

  const Tensor order = g.Apply(op::ArgSort{2, true}, {scores});
  const Tensor sorted =
      g.Gather(g.Reshape(boxes, {g.SizeOf(scores, 0), length, 4}),
               g.Unsqueeze(order, 3), 1, op::IndexForm::kTuples);
  const Tensor eligible =
      n.Has(4) ? g.Binary(kLess, g.Reshape(n.In(4), {}),
                          g.Gather(scores, order, 2, op::IndexForm::kElements))
               : g.Expand(g.Number(1, DataType::kBool), g.ShapeOf(scores));
  const Tensor kept = g.Apply(
      op::SuppressBoxes{static_cast<float>(n.Real("iou_threshold", 0, 3)),
                        most},
      {g.Reshape(sorted, {rows, length, 4}),
       g.Reshape(eligible, {rows, length})});

  const Tensor places =
      g.Unsqueeze(g.IndicesOfTrue(g.Flat(kept), rows * most), 1);
  const Tensor box = g.Gather(g.Flat(order), places);
  if (rows.Is(1))
    return g.Concat({g.Expand(g.Integer(0), {g.SizeOf(places, 0), 2}), box}, 1);
  const Tensor row = g.Binary(kDivide, places, g.Integer(length));
  return g.Concat({g.Binary(kDivide, row, g.Integer(classes)),
                   g.Binary(kModulo, row, g.Integer(classes)), box},
                  1);
}

Tensor RoiAlign(OnnxNode& n) {
  const op::RoiAlign bins{
      .output_height = n.Int("output_height", 1),
      .output_width = n.Int("output_width", 1),
      .sampling_ratio = n.Int("sampling_ratio", 0),
      .spatial_scale = static_cast<float>(n.Real("spatial_scale", 1)),
      .half_pixel =
          n.opset >= 16 && n.Choice("coordinate_transformation_mode",
                                    {"half_pixel", "output_half_pixel"}) == 0,
      .takes_max = n.Choice("mode", {"avg", "max"}) == 1};
  return n.g.Apply(bins, n.AllInputs());
}

}  // namespace

std::span<const Converter> DetectionConverters() {
  static constexpr Converter kConverters[] = {
      {"NonMaxSuppression", NonMaxSuppression},
      {"RoiAlign", RoiAlign},
  };
  return kConverters;
}

}  // namespace convd::importer
