#include "graph/ops/batch_norm.h"
#include "graph/ops/normalize_image.h"
#include "graph/passes/list.h"
#include "tests/graph/test_graph.h"

namespace convd::testing {
namespace {

using ExpandComposites = GraphTest;

TEST_F(ExpandComposites, BatchNormEndsUpInTheLayerBeforeIt) {
  Value* y = Add(op::BatchNorm{.epsilon = 1},
                 {Conv(x_), Constant({2}, {4, 9}), Constant({2}, {1}),
                  Constant({2}, {5, 0}), Constant({2}, {3, 8})});
  const auto all = [](Graph& graph, PassContext& context) {
    return RunPasses(graph, {}, context);
  };
  EXPECT_THAT(After(all, {y}), ElementsAre("convolution"));
  EXPECT_THAT(NumbersOf(y, Slot::kWeights), ElementsAre(2, 4, 9, 12));
  EXPECT_THAT(NumbersOf(y, Slot::kBias), ElementsAre(-9, 1));
}

TEST_F(ExpandComposites, AnImageKeepsItsType) {
  Value* pixels =
      graph_.AddInput("pixels", TensorDesc{DataType::kUint8, {-1, 5, 7, 3}});
  Value* y =
      Add(op::NormalizeImage{.input_layout = Layout::kNhwc, .mean = {1, 2, 3}},
          {pixels});
  const TensorType before = *y->type;
  EXPECT_THAT(After(pass::ExpandComposites, {y}),
              ElementsAre("cast", "transpose", "multiply", "add"));
  EXPECT_EQ(*y->type, before);
  EXPECT_EQ(before.desc(), (TensorDesc{.shape = {-1, 3, 5, 7}}));
}

TEST_F(ExpandComposites, AnImageNeedsADeclaredShape) {
  Add(op::NormalizeImage{}, {graph_.AddInput("pixels", {})});
  EXPECT_THAT(pass::ExpandComposites(graph_, context_).message(),
              HasSubstr("declared shape"));
}

}  // namespace
}  // namespace convd::testing
