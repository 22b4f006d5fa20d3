// Which parts of a concatenation are written in place. tests/api/test_passes.py
// has the results of such graphs.
#include "engine/algorithms/concat/concat.h"
#include "engine/regions/cover.h"
#include "gmock/gmock.h"
#include "graph/ops/activation.h"
#include "graph/ops/layer.h"
#include "graph/ops/pool.h"
#include "graph/ops/split.h"
#include "gtest/gtest.h"

namespace convd::testing {
namespace {

using ::testing::ElementsAre;

class Placement : public ::testing::Test {
 protected:
  Value* Conv(Value* x, int64_t filters) {
    op::Layer layer{{.layout = Layout::kNhwc}};
    layer.constants[Slot::kWeights] = {
        DataType::kFloat32, {filters, x->type->shape[3].value(), 1, 1}};
    return graph_.Add(layer, {x}).output();
  }
  Value* Join(std::vector<Value*> parts) {
    return graph_.Add(op::Concat{3}, std::move(parts)).output();
  }

  // For each region: where a layer reads and writes, or else its kind.
  std::vector<std::string> RegionsOf(Value* y) {
    graph_.AddOutput(y);
    const Covering covering = Cover(graph_, {&desc_, 1}).value();
    std::vector<std::string> regions;
    for (const Region& region : covering.regions) {
      const Problem* p = region.workload.layer();
      regions.push_back(
          p != nullptr ? absl::StrCat(p->input_margins.before, "+",
                                      p->input_margins.after, " to ",
                                      p->output_margins.before, "+",
                                      p->output_margins.after)
          : region.workload.As<ConcatProblem>() != nullptr ? "copy"
                                                           : "other");
    }
    return regions;
  }

  const TensorDesc desc_{.shape = {2, 5, 5, 8}};
  Graph graph_;
  Value* x_ = graph_.AddInput("x", desc_);
};

TEST_F(Placement, DenseBlocksGrowInOneBuffer) {
  Value* a = Conv(x_, 8);
  Value* b = Conv(a, 4);
  Value* c = Conv(Join({a, b}), 4);
  EXPECT_THAT(RegionsOf(Join({a, b, c})),
              ElementsAre("0+0 to 0+8", "0+8 to 8+4", "0+4 to 12+0"));
}

TEST_F(Placement, ASplitTensorLiesWhereItsPiecesAreJoined) {
  const Node& split = graph_.Add(op::Split{3, {4, 4}}, {Conv(x_, 8)});
  Value* last = Conv(split.outputs[1], 4);
  EXPECT_THAT(RegionsOf(Join({last, split.outputs[0], split.outputs[1]})),
              ElementsAre("0+0 to 4+0", "8+0 to 0+8"));
}

TEST_F(Placement, PoolsAndMapsWriteInPlaceToo) {
  Value* a = Conv(x_, 8);
  const op::Pool pool{.layout = Layout::kNhwc,
                      .window = {3, 3},
                      .padding_mode = PaddingMode::kSame};
  Value* b = graph_.Add(pool, {a}).output();
  Value* c = graph_.Add(op::Activation{{ActivationKind::kAbs}}, {b}).output();
  EXPECT_THAT(RegionsOf(Join({Join({a, b}), c})),
              ElementsAre("0+0 to 0+16", "other", "other"));
}

TEST_F(Placement, WhatCannotLieThereIsCopied) {
  Value* twice = Conv(x_, 4);
  Value* odd = Conv(x_, 2);
  EXPECT_THAT(
      RegionsOf(Join({x_, twice, twice, odd, odd})),
      ElementsAre("0+0 to 8+8", "0+0 to 0+0", "other", "other", "copy"));
}

}  // namespace
}  // namespace convd::testing
