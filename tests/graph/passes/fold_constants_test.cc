#include "graph/ops/expand.h"
#include "graph/ops/resize.h"
#include "tests/graph/test_graph.h"

namespace convd::testing {
namespace {

using FoldConstants = GraphTest;

TEST_F(FoldConstants, ComputesAChainOnce) {
  Value* root = Activate(
      Apply(kAdd, Constant({2, 1, 1}, {3, 8}), Constant({}, {1})), kSqrt);
  EXPECT_THAT(After(pass::FoldConstants, {Apply(kMultiply, x_, root)}),
              ElementsAre("multiply"));
  EXPECT_THAT(NumbersOf(root->From<op::Constant>()->ToHost()),
              ElementsAre(2, 3));
  EXPECT_EQ(graph_.nodes().size(), 2);
  EXPECT_EQ(context_.meter->total_bytes, 8);
}

TEST_F(FoldConstants, DoesNotGrowTheModel) {
  Value* large = Add(op::Expand{{1000, 1000}}, {Constant({}, {1})});
  EXPECT_THAT(After(pass::FoldConstants, {large}), ElementsAre("expand"));
  EXPECT_THAT(context_.declined, ElementsAre(HasSubstr("would grow")));
}

TEST_F(FoldConstants, LeavesLongWorkToTheDevice) {
  const op::Resize blur{.axes = {1},
                        .sizes = {1},
                        .scales = {2e-9},
                        .interpolation = op::Interpolation::kLinear,
                        .coordinates = op::Resize::Coordinates::kAsymmetric,
                        .antialias = true};
  EXPECT_THAT(
      After(pass::FoldConstants, {Add(blur, {Constant({4096, 2}, {1})})}),
      ElementsAre("resize"));
  EXPECT_THAT(context_.declined, ElementsAre(HasSubstr("too long")));
}

TEST_F(FoldConstants, AsksBeforeItAllocates) {
  Activate(Constant({4}, {1}), kRelu);
  context_.meter->admit = [](int64_t) {
    return absl::ResourceExhaustedError("full");
  };
  EXPECT_EQ(pass::FoldConstants(graph_, context_).message(), "full");
}

}  // namespace
}  // namespace convd::testing
