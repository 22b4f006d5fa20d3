#include "tests/graph/test_graph.h"

namespace convd::testing {
namespace {

using FoldAffine = GraphTest;

TEST_F(FoldAffine, ComposesAChain) {
  Value* y = Apply(kAdd, Constant({2, 1, 1}, {1, 2}), Conv(x_));
  y = Apply(kDivide, y, Constant({1, 2, 1, 1}, {0.5, 0.25}));
  y = Activate(Apply(kSubtract, y, Constant({}, {1})), kLinear, 10, 3);
  EXPECT_THAT(After(pass::FoldAffine, {y}), ElementsAre("convolution"));
  EXPECT_THAT(NumbersOf(y, Slot::kWeights), ElementsAre(20, 40, 120, 160));
  EXPECT_THAT(NumbersOf(y, Slot::kBias), ElementsAre(13, 73));
}

TEST_F(FoldAffine, LeavesWhatIsNoScaleOfChannels) {
  Value* shared = Conv(x_);
  After(pass::FoldAffine,
        {Apply(kMultiply, Conv(x_), Constant({4}, {2})),
         Apply(kDivide, Constant({}, {2}), Conv(x_)),
         Apply(kAdd, Conv(x_), Constant({1, 1, 2, 1, 1}, {2})), shared,
         Activate(shared, kLinear, 2)});
  EXPECT_EQ(context_.rewrites, 0);
}

TEST_F(FoldAffine, KeepsALayerScaleThatFloat16CouldNotHoldOutOfTheWeights) {
  graph_.compute_float16 = true;
  op::Layer layer;
  layer.operation = FullyConnected{};
  layer.Set(Slot::kWeights, Filled({.shape = {2, 2}}, {1}));
  Value* x = graph_.AddInput("rows", TensorDesc{.shape = {-1, 2}});
  const auto block = [&](double scale) {
    return Apply(kAdd, x,
                 Apply(kMultiply, Add(layer, {x}), Constant({2}, {1, scale})));
  };
  Value* tiny = block(0x1p-20);
  Value* usual = block(0.25);
  EXPECT_THAT(After(pass::FoldAffine, {tiny, usual}),
              ElementsAre("fully_connected", "add", "fully_connected", "add"));
  const Value* apart = tiny->producer->inputs[1];
  EXPECT_THAT(NumbersOf(apart, Slot::kWeights), ElementsAre(1, 1, 1, 1));
  EXPECT_THAT(NumbersOf(apart, Slot::kWeightScales), ElementsAre(1, 0x1p-20));
  EXPECT_THAT(NumbersOf(usual->producer->inputs[1], Slot::kWeights),
              ElementsAre(1, 1, 0.25, 0.25));
}

TEST_F(FoldAffine, DoesTheSameForAPointwiseConvolution) {
  graph_.compute_float16 = true;
  Value* scaled = Apply(kMultiply, Conv(x_), Constant({}, {0x1p-20}));
  After(pass::FoldAffine, {Apply(kAdd, x_, scaled)});
  EXPECT_THAT(NumbersOf(scaled, Slot::kWeights), ElementsAre(1, 2, 3, 4));
  EXPECT_THAT(NumbersOf(scaled, Slot::kWeightScales),
              ElementsAre(0x1p-20, 0x1p-20));
}

TEST_F(FoldAffine, SaysWhyItDeclines) {
  Value* narrow = Add(SmallLayer({1}, DataType::kFloat16), {x_});
  After(pass::FoldAffine, {Activate(narrow, kLinear, 2),
                           Apply(kDivide, Conv(x_), Constant({}, {0}))});
  EXPECT_THAT(context_.declined,
              ElementsAre(HasSubstr("float16"), HasSubstr("not finite")));
  EXPECT_EQ(context_.rewrites, 0);
}

}  // namespace
}  // namespace convd::testing
