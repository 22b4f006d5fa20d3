#include "tests/graph/examples.h"

#include "engine/regions/lowerings.h"
#include "graph/ops/arg_sort.h"
#include "graph/ops/attention.h"
#include "graph/ops/concat.h"
#include "graph/ops/correlate_planes.h"
#include "graph/ops/cumulative.h"
#include "graph/ops/filter.h"
#include "graph/ops/gather.h"
#include "graph/ops/grid_sample.h"
#include "graph/ops/group_norm.h"
#include "graph/ops/local_response_norm.h"
#include "graph/ops/mat_mul.h"
#include "graph/ops/normalization.h"
#include "graph/ops/pad.h"
#include "graph/ops/pool.h"
#include "graph/ops/recurrence.h"
#include "graph/ops/reduction.h"
#include "graph/ops/resize.h"
#include "graph/ops/roi_align.h"
#include "graph/ops/scatter.h"
#include "graph/ops/select.h"
#include "graph/ops/squeeze_excite.h"
#include "graph/ops/suppress_boxes.h"
#include "tests/graph/test_graph.h"

namespace convd::testing {

std::vector<OperatorExample> AllExamples() {
  const Scalar half = Scalar(Formula{AxisOf{0, 1}}) / 2;
  const std::vector indexed = {DataType::kFloat32, DataType::kInt64};
  return {
      {op::Activation{{kElu, 0.5F}}, {{2, 3}}, "01"},
      {op::Attention{}, {{2, 3, 4}, {5, 4}, {5, 2}}, "01."},
      {op::Attention{}, {{2, 3, 4}, {2, 3, 4}, {2, 3, 4}}, "0--", {0, 1, 2}},
      {op::Attention{}, {{2, 3, 4}, {5, 4}, {5, 2}, {2, 3, 1}}, "01.", {0, 3}},
      {op::BandedMatMul{2}, {{2, 3, 4}, {2, 5, 4}}, "0..", {0, 1}},
      {op::GroupNorm{{}, 2}, {{2, 4, 3}, {1}, {1}}, "0--"},
      {op::LayerNorm{{}, 1}, {{2, 3, 4}, {1}, {1}}, "0-2"},
      {op::Cast{DataType::kInt8}, {{2, 3}}, "01"},
      {op::Concat{1}, {{2, 3}}, "0-"},
      {op::Concat{1}, {{2, 3}, {2, 4}}, "0-", {0, 1}},
      {op::DepthToSpace{.block = 2}, {{2, 4, 3, 3}}, "0---"},
      {op::Elementwise{kAdd}, {{2, 3}, {4, 1, 1}}, "12"},
      {op::Elementwise{kDivide, 1}, {{1, 1, 1}, {3}}, "1", {1}},
      {op::Expand{{4, 1, 1}}, {{2, 3}}, "12"},
      {op::GridSample{}, {{2, 1, 3, 3}, {2, 4, 4, 2}}, "0.-.", {0, 1}},
      {SmallLayer(), {{2, 2, 3, 3}}, "0.--"},
      {op::LocalResponseNorm{.size = 3, .alpha = 1, .beta = 1, .bias = 1},
       {{2, 3, 4}},
       "0-2"},
      {op::MatMul{}, {{2, 3, 4}, {4, 5}}, "01."},
      {op::MatMul{}, {{3, 4}, {2, 4, 5}}, "0.2", {1}},
      {op::MatMul{}, {{4}, {2, 4, 5}}, "0.1", {1}},
      {op::Normalization{op::Normalization::Kind::kSoftmax, 1, 2},
       {{2, 3, 4, 2}},
       "0--3"},
      {op::Pad{op::PadMode::kEdge, {1}, {1}, {-1}}, {{2, 3}}, "0-"},
      {op::Pool{.window = {3}, .padding_mode = PaddingMode::kSame},
       {{2, 3, 4}},
       "01-"},
      {op::Reduction{op::Reduction::Kind::kSum, {1}}, {{2, 3, 4}}, "0.1"},
      {op::Reduction{op::Reduction::Kind::kArgMax, {0}, true}, {{2, 3}}, ".1"},
      {op::Reshape{{-1}}, {{2, 3}}, "0*"},
      {op::Reshape{{3, -1}}, {{2, 3}}, "--"},
      {op::Resize{.axes = {1},
                  .scales = {1},
                  .coordinates = op::Resize::Coordinates::kCropAndResize,
                  .region = {0.25F, 0.5F}},
       {{2, 5}},
       "0-"},
      {op::Slice{{1}, {-1}, {-kPastAnySize}, {-1}}, {{2, 3}}, "0-"},
      {op::Split{1, {half, half}}, {{2, 4}}, "0-"},
      {op::SqueezeExcite{}, {{2, 3, 4}, {4, 2}, {3, 3}}, "0.-"},
      {op::Transpose{{1, 2, 0}}, {{2, 3, 4}}, "201"},
      {op::Elementwise{kWhere},
       {{2, 3}, {1}, {4, 1, 1}},
       "12",
       {0},
       {DataType::kBool}},
      {op::ArgSort{1, true}, {{2, 3, 4}}, "0-2"},
      {op::Cumulative{.axis = 1}, {{2, 3, 4}}, "0-2"},
      {op::Gather{.axis = 1}, {{2, 3, 4}, {5, 2}}, "0.3", {0}, indexed},
      {op::Gather{.axis = 1}, {{2, 3, 4}, {5, 2}}, "12", {1}, indexed},
      {op::Gather{op::IndexForm::kElements, 1},
       {{2, 3}, {2, 4}},
       "0-",
       {0, 1},
       indexed},
      {op::Gather{op::IndexForm::kElements, 1},
       {{4, 3}, {2, 4}},
       "-1",
       {1},
       indexed},
      {op::Scatter{op::IndexForm::kSlices, 1, kAdd},
       {{2, 3, 4}, {3}, {2, 3, 4}},
       "0.2",
       {0, 2},
       indexed},
      {op::Scatter{}, {{2, 3}, {2, 3}, {2, 3}}, "--", {0, 1, 2}, indexed},
      {op::SuppressBoxes{0.1F},
       {{2, 9, 4}, {2, 9}},
       "0-.",
       {0, 1},
       {DataType::kFloat32, DataType::kBool}},
      {op::RoiAlign{2, 2},
       {{2, 3, 4, 4}, {5, 4}, {5}},
       ".-..",
       {0},
       {DataType::kFloat32, DataType::kFloat32, DataType::kInt64}},
      {op::Recurrence{}, {{3, 2, 8}, {3, 8}, {2, 2, 2}}, "-..", {0}},
      {op::Select{1}, {{2, 3}, {4, 5}}, "01"},
      {op::CorrelatePlanes{}, {{2, 3, 1, 4, 5}, {3, 1, 2, 2}}, "0.-.."},
      {op::Filter{{.mode = op::ConvolveMode::kSame}, {}, {}},
       {{2, 3}, {1}},
       "--"},
  };
}

}  // namespace convd::testing
