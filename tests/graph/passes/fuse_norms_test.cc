#include "graph/ops/group_norm.h"
#include "tests/graph/test_graph.h"

namespace convd::testing {
namespace {

using FuseNorms = GraphTest;

TEST_F(FuseNorms, TakesTheScaleTheShiftAndTheActivation) {
  Value* y = Add(op::GroupNorm{}, {x_, Constant({}, {2}), Constant({}, {1})});
  y = Apply(kAdd, Apply(kMultiply, y, Constant({2, 1, 1}, {3, 4})),
            Constant({}, {10}));
  y = Activate(y, kRelu);
  EXPECT_THAT(After(pass::FuseNorms, {y}), ElementsAre("instance_norm + relu"));
  const auto parameter = [&](int input) {
    return NumbersOf(
        y->producer->inputs[input]->From<op::Constant>()->ToHost());
  };
  EXPECT_THAT(parameter(1), ElementsAre(6, 8));
  EXPECT_THAT(parameter(2), ElementsAre(13, 14));
}

TEST_F(FuseNorms, LeavesAScaleOfAnotherAxisAndARoot) {
  const auto norm = [&] {
    return Add(op::LayerNorm{}, {x_, Constant({}, {1}), Constant({}, {0})});
  };
  After(pass::FuseNorms, {Apply(kMultiply, norm(), Constant({4, 1}, {2})),
                          Activate(norm(), kSqrt)});
  EXPECT_EQ(context_.rewrites, 0);
  EXPECT_THAT(context_.declined, ElementsAre(HasSubstr("float32")));
}

}  // namespace
}  // namespace convd::testing
