#include "tests/graph/test_graph.h"

namespace convd::testing {
namespace {

using ShuffleTransposed = GraphTest;

// From two channels to one.
op::Layer Transposed(int64_t stride) {
  op::Layer layer;
  layer.operation =
      Convolution{.strides = {stride, stride}, .transposed = true};
  layer.Set(Slot::kWeights,
            Filled({.shape = {2, 1, 2, 2}}, {1, 2, 3, 4, 5, 6, 7, 8}));
  layer.Set(Slot::kBias, Filled({.shape = {1}}, {9}));
  return layer;
}

TEST_F(ShuffleTransposed, GivesEachCellOfABlockAFilter) {
  Value* y = Add(Transposed(2), {Conv(x_)});
  EXPECT_THAT(After(pass::ShuffleTransposed, {y}),
              ElementsAre("convolution", "convolution", "depth_to_space"));
  const Value* cells = y->producer->inputs[0];
  EXPECT_THAT(NumbersOf(cells, Slot::kWeights),
              ElementsAre(1, 5, 2, 6, 3, 7, 4, 8));
  EXPECT_THAT(NumbersOf(cells, Slot::kBias), ElementsAre(9, 9, 9, 9));
}

TEST_F(ShuffleTransposed, LeavesBlocksThatOverlapAndAForcedAlgorithm) {
  op::Layer forced = Transposed(2);
  forced.algorithm = "direct";
  After(pass::ShuffleTransposed, {Add(Transposed(1), {x_}), Add(forced, {x_})});
  EXPECT_THAT(context_.declined,
              ElementsAre(HasSubstr("asks for an algorithm")));
  EXPECT_EQ(context_.rewrites, 0);
}

}  // namespace
}  // namespace convd::testing
