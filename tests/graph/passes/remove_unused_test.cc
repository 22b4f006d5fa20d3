#include "graph/ops/reshape.h"
#include "tests/graph/test_graph.h"

namespace convd::testing {
namespace {

using RemoveUnused = GraphTest;

TEST_F(RemoveUnused, ErasesWholeBranches) {
  Activate(Conv(x_), kRelu);
  EXPECT_THAT(After(pass::RemoveUnused, {Activate(x_, kAbs)}),
              ElementsAre("abs"));
  EXPECT_EQ(x_->users.size(), 1);
}

TEST_F(RemoveUnused, KeepsWhatIsOnlyMeasured) {
  const Scalar batch(Formula{AxisOf{Conv(x_)->id, 0}});
  EXPECT_THAT(After(pass::RemoveUnused, {Add(op::Reshape{{batch, -1}}, {x_})}),
              ElementsAre("convolution", "reshape"));
}

}  // namespace
}  // namespace convd::testing
