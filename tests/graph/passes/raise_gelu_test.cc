#include "tests/graph/test_graph.h"

namespace convd::testing {
namespace {

class RaiseGelu : public GraphTest {
 protected:
  Value* Times(Value* x, double factor) {
    return Apply(kMultiply, x, Constant({}, {factor}));
  }
  Value* Gate(Value* x, double divisor = 1.4142135) {
    Value* erf = Add(op::Elementwise{kErf},
                     {Apply(kDivide, x, Constant({}, {divisor}))});
    return Apply(kAdd, erf, Constant({}, {1}));
  }
};

TEST_F(RaiseGelu, FindsTheFactorsInAnyOrder) {
  Value* a = Times(Apply(kMultiply, x_, Gate(x_)), 0.5);
  Value* b = Apply(kMultiply, Times(a, 0.5), Gate(a));
  Value* shifted = Apply(kAdd, b, Constant({}, {3}));
  Value* c = Apply(kMultiply, Times(Gate(shifted), 0.5), shifted);
  EXPECT_THAT(After(pass::RaiseGelu, {c}),
              ElementsAre("gelu", "gelu", "add", "gelu"));
}

TEST_F(RaiseGelu, LeavesOtherNumbers) {
  After(pass::RaiseGelu, {Times(Apply(kMultiply, x_, Gate(x_, 1.5)), 0.5),
                          Times(Apply(kMultiply, x_, Gate(x_)), 0.6),
                          Times(Apply(kMultiply, Conv(x_), Gate(x_)), 0.5)});
  EXPECT_EQ(context_.rewrites, 0);
}

}  // namespace
}  // namespace convd::testing
