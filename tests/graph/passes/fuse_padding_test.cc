#include "graph/ops/pad.h"
#include "tests/graph/test_graph.h"

namespace convd::testing {
namespace {

using FusePadding = GraphTest;
using op::PadMode;

TEST_F(FusePadding, AddsToTheLayersOwn) {
  op::Layer layer = SmallLayer();
  std::get<Convolution>(layer.operation).pads_before = {1, 1};
  Value* y = Add(
      layer, {Add(op::Pad{PadMode::kConstant, {0, -1}, {0, 2}, {0, 3}}, {x_})});
  const TensorType before = *y->type;
  EXPECT_THAT(After(pass::FusePadding, {y}), ElementsAre("convolution"));
  EXPECT_THAT(y->From<op::Layer>()->convolution()->pads_before,
              ElementsAre(1, 3));
  EXPECT_EQ(*y->type, before);
}

TEST_F(FusePadding, SaysWhyItDeclines) {
  After(pass::FusePadding,
        {Conv(Add(op::Pad{PadMode::kEdge, {2}, {1}, {1}}, {x_})),
         Conv(Add(op::Pad{PadMode::kConstant, {0}, {1}, {1}}, {x_})),
         Conv(Add(op::Pad{PadMode::kConstant, {2}, {-1}, {1}}, {x_}))});
  EXPECT_THAT(context_.declined,
              ElementsAre(HasSubstr("zeros"), HasSubstr("border"),
                          HasSubstr("border")));
}

}  // namespace
}  // namespace convd::testing
