#include "graph/ops/attention.h"
#include "graph/ops/mat_mul.h"
#include "graph/ops/normalization.h"
#include "graph/ops/reshape.h"
#include "graph/ops/transpose.h"
#include "tests/graph/test_graph.h"

namespace convd::testing {
namespace {

class RaiseAttention : public GraphTest {
 protected:
  Value* Product(Value* a, Value* b) { return Add(op::MatMul{}, {a, b}); }
  Value* Softmax(Value* x, int64_t axis = -1) {
    return Add(op::Normalization{op::Normalization::Kind::kSoftmax, axis, axis},
               {x});
  }
};

TEST_F(RaiseAttention, GathersTheScalesAndTheBiases) {
  Value* turned =
      Add(op::Transpose{{0, 2, 1}}, {Add(op::Reshape{{-1, 4, 4}}, {x_})});
  Value* k = Apply(kMultiply, Add(op::Reshape{{-1, 2, 4, 4}}, {turned}),
                   Constant({}, {3}));
  Value* scores =
      Apply(kDivide, Product(Activate(x_, kLinear, 2), k), Constant({}, {4}));
  scores = Apply(kAdd, Constant({4}, {1, 2}),
                 Apply(kAdd, scores, Constant({2, 4, 4}, {1, 2})));
  Value* y = Product(Softmax(scores), x_);
  EXPECT_THAT(After(pass::RaiseAttention, {y}),
              ElementsAre("add", "attention"));
  EXPECT_EQ(y->From<op::Attention>()->scale, 1.5);
  EXPECT_EQ(y->producer->inputs[1], x_);
}

TEST_F(RaiseAttention, TakesAMaskWithFreeSizesUnlessItMayAddQueries) {
  const auto input = [&](const Shape& shape) {
    return graph_.AddInput("input", TensorDesc{.shape = shape});
  };
  Value* x = input({-1, -1, 4});
  const auto masked = [&](Value* mask) {
    Value* scores = Product(x, Add(op::Transpose{{0, 2, 1}}, {x}));
    return Product(Softmax(Apply(kAdd, scores, mask)), x);
  };
  Value* y = masked(input({-1, 1, -1}));
  After(pass::RaiseAttention, {y, masked(input({-1, -1, -1}))});
  EXPECT_NE(y->From<op::Attention>(), nullptr);
  EXPECT_THAT(context_.declined, ElementsAre(HasSubstr("may add queries")));
}

TEST_F(RaiseAttention, LeavesOtherSoftmaxesAndWeightsThatAreAnOutput) {
  Value* weights = Softmax(Product(x_, x_));
  Value* scaled_bias = Activate(Apply(kAdd, Product(x_, x_), x_), kLinear, 2);
  After(pass::RaiseAttention,
        {Product(Softmax(Product(x_, x_), 2), x_),
         Product(Softmax(scaled_bias), x_), weights, Product(weights, x_)});
  EXPECT_EQ(context_.rewrites, 0);
  EXPECT_THAT(context_.declined, ElementsAre(HasSubstr("needed elsewhere")));
}

}  // namespace
}  // namespace convd::testing
