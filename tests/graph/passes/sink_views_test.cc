#include "graph/ops/reshape.h"
#include "graph/ops/transpose.h"
#include "graph/passes/list.h"
#include "tests/graph/test_graph.h"

namespace convd::testing {
namespace {

class SinkViews : public GraphTest {
 protected:
  // On the channels of `x_`, as ConvNeXt does it.
  Value* Linear() {
    op::Layer layer;
    layer.operation = FullyConnected{};
    layer.Set(Slot::kWeights, Filled({.shape = {2, 2}}, {1, 2, 3, 4}));
    Value* rows =
        Add(op::Reshape{{-1, 2}}, {Add(op::Transpose{{0, 2, 3, 1}}, {x_})});
    return Add(op::Reshape{{-1, 4, 4, 2}}, {Add(layer, {rows})});
  }
};

TEST_F(SinkViews, TheLayerTakesAllThatFollowsIt) {
  Value* y = Add(op::Transpose{{0, 3, 1, 2}},
                 {Apply(kAdd, Linear(), Constant({2}, {1, 2}))});
  y = Activate(
      Apply(kAdd, x_, Apply(kMultiply, Constant({2, 1, 1}, {3, 4}), y)), kRelu);
  const auto all = [](Graph& graph, PassContext& context) {
    return RunPasses(graph, {}, context);
  };
  EXPECT_THAT(
      After(all, {y}),
      ElementsAre("transpose", "reshape", "transpose", "reshape",
                  "fully_connected + add + relu", "reshape", "transpose"));
  EXPECT_THAT(
      NumbersOf(y->producer->inputs[0]->producer->inputs[0], Slot::kBias),
      ElementsAre(3, 8));
}

TEST_F(SinkViews, LeavesAConstantForOneSample) {
  op::Layer layer;
  layer.operation = FullyConnected{};
  layer.Set(Slot::kWeights, Filled({.shape = {2, 2}}, {1}));
  Value* rows = graph_.AddInput("rows", TensorDesc{.shape = {3, 2}});
  Value* y = Add(op::Reshape{{1, 3, 2}}, {Add(layer, {rows})});
  After(pass::SinkViews, {Apply(kAdd, y, Constant({1, 3, 2}, {1}))});
  EXPECT_EQ(context_.rewrites, 0);
}

TEST_F(SinkViews, LeavesAConstantOfAnotherAxis) {
  After(pass::SinkViews, {Apply(kAdd, Linear(), Constant({4, 1}, {1, 2}))});
  EXPECT_EQ(context_.rewrites, 0);
}

}  // namespace
}  // namespace convd::testing
