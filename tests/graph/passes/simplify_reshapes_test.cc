#include "graph/ops/concat.h"
#include "graph/ops/expand.h"
#include "graph/ops/gather.h"
#include "graph/ops/range.h"
#include "graph/ops/reshape.h"
#include "tests/graph/test_graph.h"

namespace convd::testing {
namespace {

class SimplifyReshapes : public GraphTest {
 protected:
  // Element `first` + sample * `step` + i * `gap` of x_, as [samples, 32].
  Value* Strided(double first, double step, double gap) {
    std::vector<double> row(32);
    for (size_t i = 0; i < row.size(); ++i)
      row[i] = first + gap * static_cast<double>(i);
    const Scalar samples(Formula{AxisOf{x_->id, 0}});
    Value* starts = Add(op::Reshape{{-1, 1}},
                        {Add(op::Range{DataType::kInt64, 0, step, samples})});
    Value* cells = Add(op::Constant{Filled({DataType::kInt64, {32}}, row)});
    return Add(op::Gather{},
               {Add(op::Reshape{{-1}}, {x_}), Apply(kAdd, starts, cells)});
  }

  // square[rows, columns], where each counts along that axis of the result.
  Value* Picked(int rows_axis, int columns_axis) {
    Value* square = graph_.AddInput("square", TensorDesc{.shape = {3, 3}});
    const auto along = [&](int axis) {
      Scalars shape(3, 1);
      shape[axis] = 3;
      Value* counts = Add(op::Range{DataType::kInt64, 0, 1, 3});
      return Add(op::Expand{{3, 3, 1}}, {Add(op::Reshape{shape}, {counts})});
    };
    Value* tuples = Add(op::Concat{2}, {along(rows_axis), along(columns_axis)});
    return Add(op::Gather{op::IndexForm::kTuples}, {square, tuples});
  }
};

TEST_F(SimplifyReshapes, FindsAGatherThatMovesNothing) {
  Value* y = Strided(0, 32, 1);
  const SymbolicShape shape = y->type->shape;
  EXPECT_THAT(After(pass::SimplifyReshapes, {y}), ElementsAre("reshape"));
  EXPECT_EQ(y->type->shape, shape);
}

TEST_F(SimplifyReshapes, DoesSoForTuplesOfIndices) {
  EXPECT_THAT(After(pass::SimplifyReshapes, {Picked(0, 1)}),
              ElementsAre("reshape"));
}

TEST_F(SimplifyReshapes, LeavesOtherGathers) {
  After(pass::SimplifyReshapes,
        {Strided(1, 32, 1), Strided(0, 31, 1), Strided(0, 32, 0),
         Strided(31, 32, -1), Picked(1, 0), Picked(0, 0)});
  EXPECT_EQ(context_.rewrites, 0);
}

TEST_F(SimplifyReshapes, DropsReshapesThatUndoEachOther) {
  Value* rows = Add(op::Reshape{{-1, 16}}, {x_});
  Value* back = Add(op::Reshape{{-1, 2, 4, 4}}, {rows});
  EXPECT_THAT(After(pass::SimplifyReshapes, {Activate(back, kRelu)}),
              ElementsAre("relu"));
}

}  // namespace
}  // namespace convd::testing
