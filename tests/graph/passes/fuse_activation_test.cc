#include "graph/ops/reshape.h"
#include "graph/ops/transpose.h"
#include "tests/graph/test_graph.h"

namespace convd::testing {
namespace {

using FuseActivation = GraphTest;

TEST_F(FuseActivation, TakesOnlyTheFirst) {
  Value* y =
      Activate(Activate(Add(SmallLayer(), {x_, x_}), kClamp, 0, 6), kAbs);
  EXPECT_THAT(After(pass::FuseActivation, {y}),
              ElementsAre("convolution + add + clamp", "abs"));
  EXPECT_THAT(context_.declined, ElementsAre(HasSubstr("has an activation")));
}

TEST_F(FuseActivation, ReachesThroughViewsThatNothingElseReads) {
  const auto tokens = [&] {
    return Add(op::Transpose{{0, 2, 1}},
               {Add(op::Reshape{{0, 2, 16}}, {Conv(x_)})});
  };
  Value* y = Activate(tokens(), kGelu);
  Value* shared = tokens();
  EXPECT_THAT(After(pass::FuseActivation, {y, shared, Activate(shared, kRelu)}),
              ElementsAre("convolution + gelu", "reshape", "transpose",
                          "convolution", "reshape", "transpose", "relu"));
}

TEST_F(FuseActivation, KeepsASquareOutOfFloat16) {
  graph_.compute_float16 = true;
  EXPECT_THAT(After(pass::FuseActivation, {Activate(Conv(x_), kSquare)}),
              ElementsAre("convolution", "square"));
  EXPECT_THAT(context_.declined, ElementsAre(HasSubstr("overflow")));
}

}  // namespace
}  // namespace convd::testing
