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
