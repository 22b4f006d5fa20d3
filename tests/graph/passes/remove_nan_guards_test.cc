#include "graph/ops/mat_mul.h"
#include "graph/ops/normalization.h"
#include "tests/graph/test_graph.h"

namespace convd::testing {
namespace {

class RemoveNanGuards : public GraphTest {
 protected:
  Value* Attend(Value* scores, int64_t axis = 3, double fill = 0) {
    Value* weights =
        Add(op::Normalization{op::Normalization::Kind::kSoftmax, axis, axis},
            {scores});
    Value* is_nan = Add(op::Elementwise{kIsNan}, {weights});
    return Add(op::MatMul{}, {Add(op::Elementwise{kWhere},
                                  {is_nan, Constant({}, {fill}), weights}),
                              x_});
  }

  Value* scores_ = Add(op::MatMul{}, {x_, x_});
};

TEST_F(RemoveNanGuards, DropsTheGuardOfScoresWithNoMask) {
  EXPECT_THAT(After(pass::RemoveNanGuards, {Attend(scores_)}),
              ElementsAre("matmul", "softmax", "matmul"));
}

TEST_F(RemoveNanGuards, MovesTheGuardOfMaskedScores) {
  EXPECT_THAT(
      After(pass::RemoveNanGuards, {Attend(Apply(kAdd, scores_, x_))}),
      ElementsAre("matmul", "add", "softmax", "matmul", "is_nan", "where"));
}

TEST_F(RemoveNanGuards, LeavesOtherAxesAndFills) {
  After(pass::RemoveNanGuards, {Attend(scores_, 2), Attend(scores_, 3, 1)});
  EXPECT_EQ(context_.rewrites, 0);
}

}  // namespace
}  // namespace convd::testing
