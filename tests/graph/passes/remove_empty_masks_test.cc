#include "graph/ops/expand.h"
#include "graph/ops/normalization.h"
#include "graph/ops/range.h"
#include "tests/graph/test_graph.h"

namespace convd::testing {
namespace {

class RemoveEmptyMasks : public GraphTest {
 protected:
  Value* Softmax(Value* mask) {
    return Add(op::Normalization{op::Normalization::Kind::kSoftmax, 3, 3},
               {Apply(kAdd, x_, mask)});
  }
  // Zeros from position `least` on, which count from `start`.
  Value* Mask(double least, double start) {
    Value* keeps =
        Apply(kLessOrEqual,
              Add(op::Constant{Filled({DataType::kInt64, {}}, {least})}),
              Add(op::Range{DataType::kInt64, start, 1, 4}));
    return Add(op::Elementwise{kWhere},
               {Add(op::Expand{{4, 4}}, {keeps}), Constant({}, {0}),
                Constant({}, {-1e9})});
  }
};

TEST_F(RemoveEmptyMasks, DropsZerosHoweverTheyAreSpelled) {
  EXPECT_THAT(After(pass::RemoveEmptyMasks,
                    {Softmax(Constant({4, 4}, {0})), Softmax(Mask(0, 0))}),
              ElementsAre("softmax", "softmax"));
}

TEST_F(RemoveEmptyMasks, LeavesMasksAndBroadcasts) {
  After(pass::RemoveEmptyMasks,
        {Softmax(Constant({4, 4}, {0, 0, -1e9})), Softmax(Mask(1, 0)),
         Softmax(Mask(0, -1)), Softmax(Constant({3, 1, 1, 1, 1}, {0}))});
  EXPECT_EQ(context_.rewrites, 0);
}

}  // namespace
}  // namespace convd::testing
