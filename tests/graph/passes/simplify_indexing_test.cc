#include "graph/ops/concat.h"
#include "graph/ops/scatter.h"
#include "graph/ops/slice.h"
#include "tests/graph/test_graph.h"

namespace convd::testing {
namespace {

class SimplifyIndexing : public GraphTest {
 protected:
  Value* Channels(double start, double end) {
    return Add(op::Slice{{1}, {start}, {end}, {1}},
               {Add(op::Concat{1}, {x_, Activate(x_, kRelu)})});
  }
  Value* Replace(const std::vector<double>& rows) {
    const int64_t count = std::ssize(rows);
    return Add(op::Scatter{op::IndexForm::kTuples},
               {graph_.AddInput("data", TensorDesc{.shape = {3, 5}}),
                Add(op::Constant{Filled({DataType::kInt64, {count, 1}}, rows)}),
                graph_.AddInput("updates", TensorDesc{.shape = {count, 5}})});
  }
};

TEST_F(SimplifyIndexing, SlicesThePartOfAConcatenation) {
  EXPECT_THAT(After(pass::SimplifyIndexing, {Channels(3, 4)}),
              ElementsAre("relu", "slice"));
}

TEST_F(SimplifyIndexing, JoinsConsecutiveRows) {
  EXPECT_THAT(After(pass::SimplifyIndexing, {Replace({1, 2})}),
              ElementsAre("slice", "concat"));
}

TEST_F(SimplifyIndexing, LeavesTwoPartsAndScatteredRows) {
  After(pass::SimplifyIndexing, {Channels(1, 3), Replace({0, 2})});
  EXPECT_EQ(context_.rewrites, 0);
}

}  // namespace
}  // namespace convd::testing
