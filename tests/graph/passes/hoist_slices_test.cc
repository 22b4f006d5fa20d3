#include "graph/batching.h"
#include "graph/ops/attention.h"
#include "graph/ops/normalization.h"
#include "graph/ops/reshape.h"
#include "graph/ops/slice.h"
#include "graph/shapes.h"
#include "tests/graph/test_graph.h"

namespace convd::testing {
namespace {

class HoistSlices : public GraphTest {
 protected:
  Value* Tokens(int64_t count = 8) {
    return graph_.AddInput("tokens", TensorDesc{.shape = {-1, count, 2}});
  }
  static Scalar SizeOf(const Value* x, int axis) {
    return Scalar(Formula{AxisOf{x->id, axis}});
  }
  Value* Rows(Value* x) { return Add(op::Reshape{{-1, 2}}, {x}); }
  Value* Dense(Value* rows) {
    op::Layer layer;
    layer.operation = FullyConnected{};
    layer.Set(Slot::kWeights, Filled({.shape = {2, 2}}, {1}));
    return Add(layer, {rows});
  }
  Value* Cut(Value* x, double start, double end, int64_t axis = 1) {
    return Add(op::Slice{{axis}, {start}, {end}, {1}}, {x});
  }
  static Shape ShapeOf(const Value* x) { return x->type->desc().shape; }
};

TEST_F(HoistSlices, ALayerComputesOnlyTheLastOfAnyNumberOfTokens) {
  Value* x = Tokens(-1);
  Value* rows = Dense(Rows(x));
  Value* y = Cut(Add(op::Reshape{{SizeOf(x, 0), SizeOf(x, 1), 2}}, {rows}), -1,
                 kPastAnySize);
  const TensorType before = *y->type;
  EXPECT_THAT(
      After(pass::HoistSlices, {y}),
      ElementsAre("slice", "reshape", "fully_connected", "reshape", "slice"));
  EXPECT_EQ(rows->type->shape[0], x->type->shape[0]);
  EXPECT_EQ(*y->type, before);
}

TEST_F(HoistSlices, TakesTokensFromRowsThatAreNeededWholeToo) {
  Value* all = Dense(Rows(Tokens()));
  Value* some = Dense(all);
  Value* y = Cut(Add(op::Reshape{{-1, 8, 2}}, {some}), 3, 5);
  Value* whole = Add(op::Reshape{{-1, 16}}, {all});
  After(pass::HoistSlices, {y, whole});
  const std::vector<TensorDesc> inputs = {{.shape = {5, 2, 4, 4}},
                                          {.shape = {5, 8, 2}}};
  const GraphTypes types = *GraphTypes::OfRequest(graph_, inputs);
  EXPECT_THAT(types[all].desc().shape, ElementsAre(40, 2));
  EXPECT_THAT(types[some].desc().shape, ElementsAre(10, 2));
  EXPECT_EQ(CheckBatchable(graph_, inputs), absl::OkStatus());
  EXPECT_THAT(context_.declined, ElementsAre(HasSubstr("is needed too")));
}

TEST_F(HoistSlices, AttentionKeepsItsKeysAndValues) {
  Value* x = Activate(Tokens(), kRelu);
  Value* y = Add(op::Attention{}, {x, x, x, Constant({8, 8}, {1})});
  After(pass::HoistSlices, {Cut(y, 0, 1)});
  std::vector<Shape> shapes;
  shapes.reserve(y->producer->inputs.size());
  for (const Value* input : y->producer->inputs)
    shapes.push_back(ShapeOf(input));
  EXPECT_THAT(shapes, ElementsAre(Shape{-1, 1, 2}, Shape{-1, 8, 2},
                                  Shape{-1, 8, 2}, Shape{1, 8}));
}

TEST_F(HoistSlices, KeepsTheRangeThatSeveralSlicesRead) {
  Value* near = Activate(Tokens(), kRelu);
  Value* far = Activate(Tokens(), kRelu);
  Value* second = Cut(near, 4, 5);
  After(pass::HoistSlices,
        {Cut(near, 2, 3), second, Cut(far, 0, 1), Cut(far, 4, 5)});
  EXPECT_THAT(ShapeOf(near), ElementsAre(-1, 3, 2));
  EXPECT_THAT(second->From<op::Slice>()->starts, ElementsAre(2));
  EXPECT_THAT(ShapeOf(far), ElementsAre(-1, 8, 2));
}

TEST_F(HoistSlices, SaysWhyItDeclines) {
  Value* measured = Activate(Tokens(), kRelu);
  Value* softmax = Add(
      op::Normalization{op::Normalization::Kind::kSoftmax, 1, 1}, {Tokens()});
  // Either operand may turn out to have one token, and be broadcast.
  Value* sum = Apply(kAdd, Tokens(-1), Tokens(-1));
  After(pass::HoistSlices,
        {Cut(measured, 0, 1), Cut(softmax, 0, 1), Cut(sum, 0, 1),
         Add(op::Reshape{{-1, SizeOf(measured, 1)}}, {x_})});
  EXPECT_THAT(context_.declined,
              ElementsAre(HasSubstr("cannot compute that part"),
                          HasSubstr("cannot compute that part"),
                          HasSubstr("size of the sliced axis")));
  EXPECT_EQ(context_.rewrites, 0);
}

}  // namespace
}  // namespace convd::testing
