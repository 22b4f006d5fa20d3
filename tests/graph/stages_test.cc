#include "graph/stages.h"

#include "graph/ops/cast.h"
#include "graph/ops/read_size.h"
#include "graph/ops/reduction.h"
#include "graph/ops/slice.h"
#include "graph/shapes.h"
#include "tests/graph/test_graph.h"

namespace convd::testing {
namespace {

class Stages : public GraphTest {
 protected:
  // The first rows of `x`, as many as its largest element says.
  Value* Head(Value* x) {
    Value* count = Add(op::Cast{DataType::kInt64},
                       {Add(op::Reduction{op::Reduction::Kind::kMax}, {x})});
    const Value* size = Add(op::ReadSize{graph_.value_count(), 0, 9}, {count});
    return Add(op::Slice{{0}, {0}, {Scalar(Formula{AxisOf{size->id, 0}})}, {1}},
               {x});
  }
};

TEST_F(Stages, ASizeFromDataIsBoundedAndMayBeZero) {
  const Dim rows = Head(x_)->type->shape[0];
  EXPECT_EQ(rows.low(), 0);
  EXPECT_EQ(rows.high(), 9);
}

TEST_F(Stages, CarryDataAndRepeatConstants) {
  Value* two = Constant({1}, {2});
  Value* early = Apply(kMultiply, x_, two);
  Value* late = Apply(kAdd, Head(early), two);
  graph_.AddOutput(late);
  const std::vector<Stage> stages = CutIntoStages(graph_);
  ASSERT_EQ(stages.size(), 2U);
  EXPECT_THAT(stages[0].outputs, ElementsAre(early->id));
  ASSERT_EQ(stages[0].sizes.size(), 1U);
  EXPECT_THAT(stages[1].inputs,
              ElementsAre(early->id, stages[0].sizes[0].value));
  EXPECT_THAT(stages[1].outputs, ElementsAre(late->id));
  for (const int64_t count : {0, 3}) {
    const std::vector<TensorDesc> inputs = {{.shape = {5, 2, 4, 4}},
                                            {DataType::kBool, {count}}};
    EXPECT_EQ(GraphTypes::OfRequest(stages[1].graph, inputs)
                  .value()
                  .Outputs()[0]
                  .shape,
              (Shape{count, 2, 4, 4}));
  }
}

}  // namespace
}  // namespace convd::testing
