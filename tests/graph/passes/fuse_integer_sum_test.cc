#include <limits>

#include "graph/ops/cast.h"
#include "tests/graph/test_graph.h"

namespace convd::testing {
namespace {

using ::testing::FieldsAre;

class FuseIntegerSum : public GraphTest {
 protected:
  Value* QuantizedConv() {
    op::Layer layer = SmallLayer({1, 2, 3, 4}, DataType::kInt8);
    layer.quantization.emplace();
    layer.Set(Slot::kWeightScales, Filled({.shape = {1}}, {0.5}));
    return Add(layer, {bytes_});
  }

  // ((2 a + 3) + b) / 4 + 5, at least `low`, as the importer spells it.
  Value* Sum(Value* a, Value* b, float low = -1000) {
    const auto wide = [&](Value* x) { return Add(op::Cast{}, {x}); };
    Value* y = Apply(kAdd, Activate(wide(a), kLinear, 2, 3), wide(b));
    y = Activate(Activate(y, kLinear, 0.25, 5), kClamp, low,
                 std::numeric_limits<float>::infinity());
    return Add(op::Cast{DataType::kInt8}, {Add(op::Elementwise{kRound}, {y})});
  }

  Value* bytes_ =
      graph_.AddInput("bytes", TensorDesc{DataType::kInt8, {-1, 2, 4, 4}});
};

TEST_F(FuseIntegerSum, TakesTheLayerOnEitherSide) {
  Value* first = Sum(QuantizedConv(), bytes_);
  Value* second = Sum(bytes_, QuantizedConv(), 5);
  EXPECT_THAT(After(pass::FuseIntegerSum, {first, second}),
              ElementsAre("convolution + add", "convolution + add"));
  EXPECT_THAT(*first->From<op::Layer>()->integer_sum,
              FieldsAre(0.5, 0.25, 5.75, -128));
  EXPECT_THAT(*second->From<op::Layer>()->integer_sum,
              FieldsAre(0.25, 0.5, 5.75, 5));
}

TEST_F(FuseIntegerSum, SaysWhyItDeclines) {
  Value* shared = QuantizedConv();
  After(pass::FuseIntegerSum, {shared, Sum(shared, bytes_),
                               Sum(Sum(QuantizedConv(), bytes_), bytes_)});
  EXPECT_THAT(context_.declined, ElementsAre(HasSubstr("needed elsewhere"),
                                             HasSubstr("a second input")));
  EXPECT_EQ(context_.rewrites, 1);
}

TEST_F(FuseIntegerSum, LeavesATermOfAnotherType) {
  Value* other = Add(op::Cast{DataType::kUint8}, {bytes_});
  After(pass::FuseIntegerSum, {Sum(QuantizedConv(), other)});
  EXPECT_EQ(context_.rewrites, 0);
}

}  // namespace
}  // namespace convd::testing
