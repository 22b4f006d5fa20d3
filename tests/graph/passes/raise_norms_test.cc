#include "graph/ops/group_norm.h"
#include "graph/ops/normalization.h"
#include "graph/ops/reduction.h"
#include "graph/ops/reshape.h"
#include "tests/graph/test_graph.h"

namespace convd::testing {
namespace {

class RaiseNorms : public GraphTest {
 protected:
  Value* Standardize(Value* x, int64_t first, int64_t last) {
    return Add(op::Normalization{op::Normalization::Kind::kStandard, first,
                                 last, 0.5F},
               {x});
  }
  Value* Mean(Value* x, int64_t axis) {
    return Add(op::Reduction{op::Reduction::Kind::kMean, {axis}, true}, {x});
  }
  Value* Spread(Value* d, int64_t axis) {
    Value* variance = Mean(Apply(kPower, d, Constant({}, {2})), axis);
    return Activate(Apply(kAdd, variance, Constant({}, {0.25})), kSqrt);
  }
  Value* InGroups(double scale) {
    Value* y = Standardize(Add(op::Reshape{{0, 1, -1}}, {x_}), 2, -1);
    return Add(op::Reshape{{0, 2, 4, 4}},
               {Apply(kMultiply, y, Constant({1, 1}, {scale}))});
  }
};

TEST_F(RaiseNorms, TellsThemApartByTheirAxes) {
  EXPECT_THAT(
      After(pass::RaiseNorms, {Standardize(x_, 2, 3), Standardize(x_, -1, -1),
                               Standardize(x_, 1, 3), InGroups(1)}),
      ElementsAre("instance_norm", "layer_norm", "standardize", "group_norm"));
}

TEST_F(RaiseNorms, LeavesGroupsThatHaveAScale) {
  EXPECT_THAT(After(pass::RaiseNorms, {InGroups(2)}),
              ElementsAre("reshape", "layer_norm", "multiply", "reshape"));
}

TEST_F(RaiseNorms, FindsThoseThatAreSpelledOut) {
  Value* d = Apply(kSubtract, x_, Mean(x_, 1));
  Value* layer = Apply(kDivide, d, Spread(d, 1));
  Value* rms = Apply(kMultiply, layer,
                     Apply(kDivide, Constant({}, {1}), Spread(layer, -1)));
  EXPECT_THAT(After(pass::RaiseNorms, {rms}),
              ElementsAre("layer_norm", "rms_norm"));
  EXPECT_EQ(layer->From<op::LayerNorm>()->axis, 1);
  EXPECT_EQ(layer->From<op::LayerNorm>()->epsilon, 0.25);
}

TEST_F(RaiseNorms, AMeanAlongAnotherAxisStaysApart) {
  Value* d = Apply(kSubtract, x_, Mean(x_, 2));
  EXPECT_THAT(After(pass::RaiseNorms, {Apply(kDivide, d, Spread(d, 1))}),
              ElementsAre("mean", "subtract", "rms_norm"));
}

}  // namespace
}  // namespace convd::testing
