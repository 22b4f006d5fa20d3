// Operators on tensors that pass one binding. The device is described with tiny
// bindings, so that small tensors are cut as large ones would be.
#include <algorithm>
#include <cmath>
#include <random>

#include "engine/check/host_values.h"
#include "engine/regions/cover.h"
#include "gmock/gmock.h"
#include "graph/folding.h"
#include "graph/ops/arg_sort.h"
#include "graph/ops/attention.h"
#include "graph/ops/concat.h"
#include "graph/ops/cumulative.h"
#include "graph/ops/depth_to_space.h"
#include "graph/ops/elementwise.h"
#include "graph/ops/expand.h"
#include "graph/ops/gather.h"
#include "graph/ops/grid_sample.h"
#include "graph/ops/group_norm.h"
#include "graph/ops/layer_norm.h"
#include "graph/ops/local_response_norm.h"
#include "graph/ops/mat_mul.h"
#include "graph/ops/normalization.h"
#include "graph/ops/pad.h"
#include "graph/ops/pool.h"
#include "graph/ops/recurrence.h"
#include "graph/ops/reduction.h"
#include "graph/ops/resize.h"
#include "graph/ops/roi_align.h"
#include "graph/ops/scatter.h"
#include "graph/ops/slice.h"
#include "graph/ops/squeeze_excite.h"
#include "graph/ops/suppress_boxes.h"
#include "graph/ops/transpose.h"
#include "gtest/gtest.h"
#include "tests/engine/support/rig.h"

namespace convd::testing {
namespace {

using enum DataType;
using enum op::Function;
using Reduce = op::Reduction::Kind;
using Norm = op::Normalization::Kind;

// Builds a graph, and evaluates it on the host as it goes.
class Pieces : public ::testing::TestWithParam<std::string> {
 protected:
  Value* Input(const Shape& shape, DataType type = kFloat32,
               double spread = 2) {
    HostTensor tensor = HostTensor::Zeros({type, shape});
    std::uniform_real_distribution uniform(-spread, spread);
    for (int64_t i = 0; i < tensor.size(); ++i)
      tensor.Set(i, type == kBool ? static_cast<double>(random_() % 2)
                                  : uniform(random_));
    Value* value = graph_.AddInput("", tensor.desc);
    values_[value] = std::move(tensor);
    return value;
  }

  Value* Apply(const Operator& op, const std::vector<Value*>& inputs) {
    std::vector<const HostTensor*> tensors;
    tensors.reserve(inputs.size());
    for (const Value* input : inputs) tensors.push_back(&values_.at(input));
    Value* value = graph_.Add(op, inputs).output();
    values_[value] = Folding::Of(op, tensors).value().Compute()[0];
    return value;
  }

  // [N, C, H, W] that lies in memory with its channels last.
  Value* ChannelsLastInput(const Shape& shape) {
    return Apply(op::Transpose{{0, 3, 1, 2}},
                 {Input({shape[0], shape[2], shape[3], shape[1]})});
  }

  // Ends the graph. It runs with bindings of two random sizes up to
  // `most_bytes`, which some tensor passes.
  void ExpectRight(Value* output, int64_t most_bytes = 4096) {
    graph_.AddOutput(output);
    const HostTensor& expected = values_.at(output);
    EXPECT_TRUE(std::ranges::any_of(values_, [&](const auto& entry) {
      return entry.second.desc.bytes() > most_bytes;
    }));
    for (int round = 0; round < 2; ++round) {
      const int64_t bytes =
          most_bytes - static_cast<int64_t>(random_() % (most_bytes / 2));
      SCOPED_TRACE(absl::StrCat(output->producer->op->type(), " to ",
                                ToString(expected.shape()), ", binding ",
                                bytes));
      const absl::StatusOr<Plan> plan = PlanFor(bytes);
      ASSERT_EQ(plan.status(), absl::OkStatus());
      ExpectGives(*plan, expected);
    }
    values_.clear();
    graph_ = Graph();
  }

  absl::StatusOr<Plan> PlanFor(int64_t binding_bytes) const {
    DeviceInfo device = rig_.info();
    device.limits.binding_bytes = binding_bytes;
    std::vector<TensorDesc> descs;
    for (const Value* input : graph_.inputs())
      descs.push_back(values_.at(input).desc);
    ASSIGN_OR_RETURN(const Covering covering, Cover(graph_, descs));
    std::vector<Plan> plans;
    for (const Region& region : covering.regions) {
      ASSIGN_OR_RETURN(
          Ranking ranking,
          Planner(AllAlgorithms(), device).Rank(region.workload, ""));
      plans.push_back(std::move(ranking.plans[0]));
    }
    return Link(covering, std::move(plans), device);
  }

  Graph graph_;

 private:
  void ExpectGives(const Plan& plan, const HostTensor& expected) {
    std::vector<std::byte> output(expected.desc.bytes(), std::byte{0xff});
    Job job{.executable = Compile(plan, nullptr, rig_.kernels()).value(),
            .outputs = {output},
            .schedule = OnePass(plan)};
    for (const Value* input : graph_.inputs())
      job.inputs.push_back({std::as_bytes(std::span(values_.at(input).data))});
    ASSERT_EQ(rig_.executor().SubmitAndWait(std::move(job)).status(),
              absl::OkStatus());
    const HostTensor y = {
        expected.desc, std::string(reinterpret_cast<const char*>(output.data()),
                                   output.size())};
    const double tolerance = expected.desc.type == kFloat16 ? 2e-3 : 2e-5;
    for (int64_t i = 0; i < expected.size(); ++i) {
      const double wanted = expected.Number(i);
      ASSERT_NEAR(y.Number(i), wanted, tolerance * (1 + std::abs(wanted)))
          << "at " << i;
    }
  }

  Rig& rig_ = Rig::For(GetParam());
  std::mt19937 random_{1};
  std::map<const Value*, HostTensor> values_;
};

TEST_P(Pieces, ElementwiseWorkAndViews) {
  for (const DataType type : {kFloat32, kFloat16, kInt8, kInt64}) {
    ExpectRight(Apply(op::Elementwise{kAdd},
                      {Input({3, 37, 41}, type), Input({37, 1}, type)}));
    ExpectRight(Apply(op::Transpose{{2, 0, 1}}, {Input({3, 37, 41}, type)}));
    ExpectRight(Apply(
        op::Slice{{0, 1}, {-1, 1}, {-kPastAnySize, kPastAnySize}, {-1, 2}},
        {Input({70, 131}, type)}));
    ExpectRight(Apply(op::Slice{{0, 1}, {3, -2}, {kPastAnySize, 0}, {5, -7}},
                      {Input({70, 131}, type)}));
  }
  ExpectRight(Apply(op::Elementwise{kWhere},
                    {Input({67, 1}, kBool), Input({67, 99}), Input({99})}));
  ExpectRight(Apply(op::Expand{{5, 1, 33}}, {Input({67, 1})}));
  ExpectRight(Apply(op::DepthToSpace{.block = 2},
                    {ChannelsLastInput({1, 12, 17, 19})}));
  ExpectRight(Apply(op::DepthToSpace{.block = 2}, {Input({1, 16, 5, 6, 7})}));
}

TEST_P(Pieces, Concats) {
  for (const int axis : {0, 1, 2}) {
    ExpectRight(
        Apply(op::Concat{axis}, {Input({9, 11, 8}), Input({9, 11, 8})}));
    ExpectRight(
        Apply(op::Concat{axis}, {Input({9, 11, 7}), Input({9, 11, 7})}));
  }
  ExpectRight(Apply(op::Concat{1}, {Apply(op::Expand{{99, 1}}, {Input({1, 8})}),
                                    Input({99, 16})}));
}

TEST_P(Pieces, ProducersThatWriteBetweenMargins) {
  const op::Pool pool{.window = {3, 3}, .padding_mode = PaddingMode::kSame};
  Value* x = ChannelsLastInput({1, 8, 17, 19});
  Value* pooled = Apply(pool, {x});
  ExpectRight(Apply(op::Concat{1}, {pooled, Apply(pool, {pooled}),
                                    Apply(op::GroupNorm{{}, 2},
                                          {x, Input({8}), Input({8})})}));
}

TEST_P(Pieces, Windows) {
  for (const op::Pool::Kind kind :
       {op::Pool::Kind::kMax, op::Pool::Kind::kAverage}) {
    for (const bool counts_padding : {false, true}) {
      op::Pool pool{.kind = kind,
                    .window = {3, 4},
                    .strides = {2, 1},
                    .dilations = {1, 2},
                    .padding_mode = PaddingMode::kSame};
      pool.count_padding = counts_padding;
      ExpectRight(Apply(pool, {Input({2, 1, 61, 67})}));
      ExpectRight(Apply(pool, {ChannelsLastInput({1, 6, 31, 23})}));
    }
  }
  ExpectRight(
      Apply(op::Pool{.window = {5}, .strides = {3}}, {Input({1, 1, 9001})}));
  ExpectRight(
      Apply(op::LocalResponseNorm{.size = 3, .alpha = 1, .beta = 1, .bias = 1},
            {Input({1, 9, 500})}));
  ExpectRight(Apply(op::Pad{op::PadMode::kReflect, {0, 1}, {2, 3}, {1, 4}},
                    {Input({61, 67})}));
  for (const op::Interpolation mode :
       {op::Interpolation::kNearest, op::Interpolation::kCubic}) {
    ExpectRight(Apply(
        op::Resize{.axes = {2, 3}, .scales = {2, 2}, .interpolation = mode},
        {ChannelsLastInput({1, 5, 21, 23})}));
  }
}

TEST_P(Pieces, ReductionsAndSorts) {
  for (const Reduce kind : {Reduce::kMean, Reduce::kMax, Reduce::kArgMin}) {
    for (const int axis : {0, 1})
      ExpectRight(Apply(op::Reduction{kind, {axis}}, {Input({61, 67})}));
  }
  // These pass a binding along the reduced axes themselves.
  ExpectRight(Apply(op::Reduction{Reduce::kMean, {0, 1}}, {Input({61, 67})}));
  ExpectRight(
      Apply(op::Reduction{Reduce::kMin, {1}}, {Input({2, 3001, 3}, kFloat16)}));
  for (const int axis : {0, 1}) {
    ExpectRight(Apply(op::Reduction{Reduce::kSum, {axis}},
                      {Input({61, 67}, kInt32, 99)}));
    ExpectRight(Apply(op::Cumulative{.axis = axis}, {Input({61, 67})}));
    ExpectRight(Apply(op::ArgSort{axis, true, {9}}, {Input({61, 67})}));
  }
}

TEST_P(Pieces, Norms) {
  for (const int axis : {0, 1}) {
    ExpectRight(Apply(op::Normalization{Norm::kSoftmax, axis, axis},
                      {Input({61, 67})}));
  }
  ExpectRight(
      Apply(op::Normalization{Norm::kLogSoftmax, 0, 0}, {Input({40'001})}));
  ExpectRight(
      Apply(op::LayerNorm{{}, 1}, {Input({61, 67}), Input({67}), Input({67})}));
  for (const int64_t images : {1, 3}) {
    for (const int64_t groups : {0, 1})
      ExpectRight(Apply(op::GroupNorm{{}, groups},
                        {Input({images, 6, 23, 29}), Input({6}), Input({6})}));
    ExpectRight(Apply(op::SqueezeExcite{}, {Input({images, 6, 23, 29}),
                                            Input({7, 3}), Input({4, 6})}));
  }
}

TEST_P(Pieces, Products) {
  ExpectRight(Apply(op::MatMul{}, {Input({2, 70, 19}), Input({19, 90})}));
  ExpectRight(Apply(op::MatMul{}, {Input({5, 19}), Apply(op::Transpose{{1, 0}},
                                                         {Input({200, 19})})}));
  ExpectRight(
      Apply(op::Attention{0.25F}, {Input({3, 70, 16}), Input({3, 20, 16}),
                                   Input({1, 20, 24}), Input({70, 20})}));
  ExpectRight(Apply(
      op::Recurrence{},
      {Input({5, 37, 12}), Input({4, 12}, kFloat32, 0.5), Input({37, 2, 3})}));
}

TEST_P(Pieces, Indexing) {
  using enum op::IndexForm;
  const auto indices = [&](const Shape& shape) {
    return Input(shape, kInt64, 8);
  };
  ExpectRight(Apply(op::Gather{.axis = 0}, {Input({61, 67}), indices({9, 5})}));
  ExpectRight(
      Apply(op::Gather{kElements, 1}, {Input({61, 67}), indices({59, 21})}));
  ExpectRight(
      Apply(op::Gather{kTuples}, {Input({9, 9, 30}), indices({300, 2})}));
  ExpectRight(Apply(op::Scatter{kElements, 1, kAdd},
                    {Input({61, 67}), indices({61, 21}), Input({61, 21})}));
  ExpectRight(Apply(op::Scatter{kTuples},
                    {Input({9, 9, 30}), indices({20, 2}), Input({20, 30})}));
}

TEST_P(Pieces, SamplingAndDetection) {
  ExpectRight(Apply(op::GridSample{}, {Input({2, 9, 15, 17}),
                                       Input({2, 31, 29, 2}, kFloat32, 1)}));
  ExpectRight(Apply(op::BandedMatMul{2},
                    {Input({3, 9, 11, 31}), Input({3, 13, 6}, kFloat32, 9)}));
  ExpectRight(Apply(op::RoiAlign{2, 3},
                    {Input({2, 9, 15, 13}), Input({300, 4}, kFloat32, 12),
                     Input({300}, kInt64, 0)}));
  ExpectRight(Apply(op::SuppressBoxes{0.1F},
                    {Input({90, 19, 4}), Input({90, 19}, kBool)}),
              16384);
}

TEST_P(Pieces, ALineThatPassesABindingIsRefusedByItsSize) {
  graph_.AddOutput(Apply(op::ArgSort{1}, {Input({3, 2000})}));
  const absl::Status status = PlanFor(4096).status();
  EXPECT_TRUE(absl::IsResourceExhausted(status));
  EXPECT_THAT(
      status.message(),
      ::testing::HasSubstr("bytes in one binding, and the device allows 4096"));
}

INSTANTIATE_TEST_SUITE_P(All, Pieces, ::testing::Values("opencl", "gles"),
                         [](const auto& test) { return test.param; });

}  // namespace
}  // namespace convd::testing
