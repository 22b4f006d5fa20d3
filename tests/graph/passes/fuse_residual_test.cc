#include "tests/graph/test_graph.h"

namespace convd::testing {
namespace {

using FuseResidual = GraphTest;

TEST_F(FuseResidual, TheLayerMovesBehindItsResidual) {
  Value* layer = Conv(x_);
  Value* later = Activate(x_, kAbs);
  Value* y = Apply(kAdd, later, layer);
  EXPECT_THAT(After(pass::FuseResidual, {y}),
              ElementsAre("abs", "convolution + add"));
  EXPECT_THAT(y->producer->inputs, ElementsAre(x_, later));
}

TEST_F(FuseResidual, AddsAfterAnActivation) {
  op::Layer activated = SmallLayer();
  activated.activation.kind = kRelu;
  EXPECT_THAT(
      After(pass::FuseResidual, {Apply(kAdd, x_, Add(activated, {x_}))}),
      ElementsAre("convolution + relu + add"));
}

TEST_F(FuseResidual, SaysWhyItDeclines) {
  op::Layer activated = SmallLayer();
  activated.activation.kind = kRelu;
  Value* twice = Conv(x_);
  After(pass::FuseResidual,
        {Apply(kAdd, twice, twice),
         Apply(kAdd, Add(activated, {x_}), Constant({}, {1})),
         Apply(kAdd, Add(SmallLayer(), {x_, x_}), x_)});
  EXPECT_THAT(context_.declined, ElementsAre(HasSubstr("needed elsewhere"),
                                             HasSubstr("an activation"),
                                             HasSubstr("a second input")));
  EXPECT_EQ(context_.rewrites, 0);
}

}  // namespace
}  // namespace convd::testing
