#include "tests/graph/test_graph.h"

namespace convd::testing {
namespace {

using RaiseSwish = GraphTest;

TEST_F(RaiseSwish, FindsBothForms) {
  Value* soft = Apply(kMultiply, Activate(x_, kSigmoid), x_);
  Value* gate = Activate(Activate(soft, kLinear, 1.0F / 6, 0.5F), kClamp, 0, 1);
  EXPECT_THAT(After(pass::RaiseSwish, {Apply(kMultiply, soft, gate)}),
              ElementsAre("swish", "hard_swish"));
}

TEST_F(RaiseSwish, FindsASlopeAndTheFormsWithRelu6) {
  Value* x = Activate(x_, kLinear, 2, 1);
  const auto relu6 = [&] {
    return Activate(Apply(kAdd, x, Constant({}, {3})), kBoundedRelu, 6);
  };
  Value* steep = Apply(kMultiply, Constant({}, {1.702}), x);
  Value* quick = Apply(kMultiply, x, Activate(steep, kSigmoid));
  EXPECT_THAT(
      After(pass::RaiseSwish,
            {quick,
             Apply(kDivide, Apply(kMultiply, x, relu6()), Constant({}, {6})),
             Apply(kMultiply,
                   Apply(kMultiply, relu6(), Constant({}, {1.0 / 6})), x),
             Apply(kMultiply, x, relu6())}),
      ElementsAre("linear", "swish", "hard_swish", "hard_swish", "add",
                  "bounded_relu", "multiply"));
  EXPECT_EQ(quick->From<op::Activation>()->alpha, 1.702F);
}

TEST_F(RaiseSwish, LeavesOtherGates) {
  Value* other = Apply(kMultiply, x_, Activate(Conv(x_), kSigmoid));
  Value* steep = Apply(
      kMultiply, x_, Activate(Activate(x_, kLinear, 0.2F, 0.5F), kClamp, 0, 1));
  After(pass::RaiseSwish, {other, steep});
  EXPECT_EQ(context_.rewrites, 0);
}

TEST_F(RaiseSwish, LeavesAGateThatIsAnOutput) {
  Value* gate = Activate(x_, kSigmoid);
  EXPECT_THAT(After(pass::RaiseSwish, {gate, Apply(kMultiply, x_, gate)}),
              ElementsAre("sigmoid", "multiply"));
  EXPECT_THAT(context_.declined, ElementsAre(HasSubstr("needed elsewhere")));
}

}  // namespace
}  // namespace convd::testing
