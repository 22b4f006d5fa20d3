#include "graph/batching.h"
#include "graph/ops/concat.h"
#include "graph/ops/reshape.h"
#include "tests/graph/test_graph.h"

namespace convd::testing {
namespace {

class FreeBatch : public GraphTest {
 protected:
  FreeBatch() {
    graph_ = Graph();
    x_ = graph_.AddInput("x", inputs_[0]);
  }

  const std::vector<TensorDesc> inputs_ = {{.shape = {1, 2, 4}}};
};

TEST_F(FreeBatch, LetsReshapesAndConstantsFollowTheBatch) {
  Value* rows = Add(op::Reshape{{2, 4}}, {x_});
  Value* y = Add(op::Concat{1},
                 {Constant({1, 3}, {7}), Add(op::Reshape{{1, -1}}, {rows})});
  EXPECT_THAT(After(pass::FreeBatch, {y}),
              ElementsAre("reshape", "reshape", "expand", "concat"));
  EXPECT_EQ(y->type->desc().shape, (Shape{1, 11}));
  EXPECT_EQ(CheckBatchable(graph_, inputs_), absl::OkStatus());
}

TEST_F(FreeBatch, LeavesUnbatchedWhatWouldMixTheSamples) {
  Value* column = Add(op::Reshape{{8, 1}}, {x_});
  After(pass::FreeBatch,
        {Apply(kMultiply, column, Add(op::Reshape{{-1}}, {x_}))});
  EXPECT_FALSE(CheckBatchable(graph_, inputs_).ok());
}

}  // namespace
}  // namespace convd::testing
