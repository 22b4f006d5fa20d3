#include "graph/ops/arg_sort.h"
#include "graph/ops/cast.h"
#include "graph/ops/gather.h"
#include "graph/ops/pad.h"
#include "graph/ops/read_size.h"
#include "graph/ops/reduction.h"
#include "graph/stages.h"
#include "tests/graph/test_graph.h"

namespace convd::testing {
namespace {

class PadSelections : public GraphTest {
 protected:
  // Those of `length` rows at which a mask is true.
  Value* Selected(int64_t length, int64_t width = 4) {
    Value* rows = graph_.AddInput("rows", TensorDesc{.shape = {length, width}});
    Value* mask =
        graph_.AddInput("mask", TensorDesc{DataType::kBool, {length}});
    size_ = Add(op::ReadSize{0, 0, static_cast<double>(length)},
                {Add(op::Reduction{op::Reduction::Kind::kSum},
                     {Add(op::Cast{DataType::kInt64}, {mask})})});
    return Add(op::Gather{},
               {rows, Add(op::ArgSort{0, true, {Count(size_)}}, {mask})});
  }
  Value* Table(Value* rows) {
    return Add(op::Pad{.axes = {0}, .before = {0}, .after = {9 - Count(rows)}},
               {rows});
  }
  static Scalar Count(const Value* x) {
    return Scalar(Formula{AxisOf{x->id, 0}});
  }

  Value* size_ = nullptr;
};

TEST_F(PadSelections, ASmallCountEndsNoStage) {
  After(pass::PadSelections, {Table(Selected(1000))});
  EXPECT_FALSE(HasStages(graph_));
}

TEST_F(PadSelections, LargeCountsShareAFewSizes) {
  After(pass::PadSelections, {Table(Selected(8400))});
  std::set<int64_t> sizes;
  for (int64_t count = 0; count <= 8400; ++count) {
    const int64_t size = size_->From<op::ReadSize>()->SizeFor(count);
    ASSERT_GE(size, count);
    ASSERT_LE(size, std::max(count + 255, count * 5 / 4));
    sizes.insert(size);
  }
  EXPECT_LT(sizes.size(), 20U);
}

TEST_F(PadSelections, LeavesLongRows) {
  After(pass::PadSelections, {Table(Selected(1000, 257))});
  EXPECT_THAT(context_.declined, ElementsAre(HasSubstr("cannot take padding")));
}

TEST_F(PadSelections, LeavesALargeOutput) {
  After(pass::PadSelections, {Selected(8400)});
  EXPECT_THAT(context_.declined, ElementsAre(HasSubstr("one more stage")));
}

}  // namespace
}  // namespace convd::testing
