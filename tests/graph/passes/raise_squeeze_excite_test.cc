#include "graph/ops/pool.h"
#include "graph/ops/reduction.h"
#include "graph/ops/reshape.h"
#include "tests/graph/test_graph.h"

namespace convd::testing {
namespace {

class RaiseSqueezeExcite : public GraphTest {
 protected:
  Value* Layers(Value* means, const Activation& gate,
                op::Layer layer = SmallLayer()) {
    layer.activation = {kRelu};
    Value* hidden = Add(layer, {means});
    layer.activation = gate;
    layer.Set(Slot::kBias, Filled({.shape = {2}}, {5, 6}));
    return Add(layer, {hidden});
  }
  Value* Pooled(Value* x, op::Pool::Kind kind = op::Pool::Kind::kAverage) {
    return Add(op::Pool{.kind = kind}, {x});
  }
};

TEST_F(RaiseSqueezeExcite, TakesConvolutionsAndFullyConnectedLayers) {
  Value* y = Apply(kMultiply, Layers(Pooled(x_), {kSigmoid}), x_);
  op::Layer dense;
  dense.operation = FullyConnected{};
  dense.Set(Slot::kWeights, Filled({.shape = {2, 2}}, {1}));
  Value* means = Add(op::Reduction{.axes = {-1, 2}}, {x_});
  Value* gates =
      Add(op::Reshape{{-1, 2, 1, 1}}, {Layers(means, {kClamp, 0, 1}, dense)});
  EXPECT_THAT(After(pass::RaiseSqueezeExcite, {y, Apply(kMultiply, x_, gates)}),
              ElementsAre("squeeze_excite", "squeeze_excite"));
  const ConstantTensor& excite =
      y->producer->inputs[2]->From<op::Constant>()->tensor;
  EXPECT_THAT(NumbersOf({excite.desc, std::string(excite.data)}),
              ElementsAre(1, 3, 2, 4, 5, 6));
}

TEST_F(RaiseSqueezeExcite, LeavesNearMisses) {
  Value* shared = Pooled(x_);
  After(pass::RaiseSqueezeExcite,
        {Apply(kMultiply, x_,
               Layers(Pooled(x_, op::Pool::Kind::kMax), {kSigmoid})),
         Apply(kMultiply, Conv(x_), Layers(Pooled(x_), {kSigmoid})),
         Apply(kMultiply, x_, Layers(shared, {kSigmoid})), shared,
         Apply(kMultiply, x_, Layers(Pooled(x_), {kClamp, 0, 6}))});
  EXPECT_THAT(context_.declined, ElementsAre(HasSubstr("its gate")));
  EXPECT_EQ(context_.rewrites, 0);
}

}  // namespace
}  // namespace convd::testing
