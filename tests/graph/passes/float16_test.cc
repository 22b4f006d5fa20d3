#include "tests/graph/test_graph.h"

namespace convd::testing {
namespace {

class Float16 : public GraphTest {
 protected:
  Float16() { graph_.compute_float16 = true; }
};

DataType ElementOf(const Value* value) { return value->type->element; }

TEST_F(Float16, CastsOnlyAtTheEnds) {
  Value* inner = Activate(Conv(x_), kRelu);
  Value* y = Conv(inner);
  EXPECT_THAT(
      After(pass::ComputeInFloat16, {y}),
      ElementsAre("cast", "convolution", "relu", "convolution", "cast"));
  EXPECT_EQ(ElementOf(inner), DataType::kFloat16);
  EXPECT_EQ(ElementOf(y), DataType::kFloat32);
  EXPECT_FALSE(graph_.compute_float16);
}

TEST_F(Float16, KeepsWhatFeedsALogarithm) {
  Value* first = Conv(x_);
  Value* guarded = Apply(kAdd, Conv(first), Constant({}, {1e-8}));
  After(pass::ComputeInFloat16, {Add(op::Elementwise{kLog}, {guarded})});
  EXPECT_EQ(ElementOf(first), DataType::kFloat16);
  EXPECT_EQ(ElementOf(guarded), DataType::kFloat32);
  EXPECT_THAT(context_.declined, ElementsAre(HasSubstr("unrounded")));
}

TEST_F(Float16, KeepsALayerWithAChannelOutOfRange) {
  After(pass::ComputeInFloat16, {Add(SmallLayer({1, 1, 1e-6, 1e-6}), {x_}),
                                 Add(SmallLayer({1, 1e5}), {x_})});
  EXPECT_THAT(context_.declined,
              ElementsAre(HasSubstr("cannot hold"), HasSubstr("cannot hold")));
}

TEST_F(Float16, NarrowsALayerWithADeadChannelUnlessThatIsMagnified) {
  const auto dead = [&] { return Add(SmallLayer({1, 1, 1e-9, 1e-9}), {x_}); };
  Value* usual = dead();
  Value* scaled = dead();
  Value* weighted = dead();
  Value* added = dead();
  Value* all_dead = Add(SmallLayer({1e-9}), {x_});
  After(pass::ComputeInFloat16,
        {Conv(Activate(usual, kRelu)),
         Conv(Apply(kMultiply, scaled, Constant({2, 1, 1}, {1, 1e4}))),
         Add(SmallLayer({1, 3e4}), {weighted}), Add(SmallLayer(), {x_, added}),
         Conv(all_dead)});
  EXPECT_EQ(ElementOf(usual), DataType::kFloat16);
  for (const Value* kept : {scaled, weighted, added, all_dead})
    EXPECT_EQ(ElementOf(kept), DataType::kFloat32);
}

TEST_F(Float16, WidensBeforeWhatCouldOverflow) {
  Value* square = Activate(Conv(x_), kSquare);
  After(pass::ComputeInFloat16, {Activate(square, kAbs)});
  EXPECT_EQ(ElementOf(square), DataType::kFloat32);
}

}  // namespace
}  // namespace convd::testing
