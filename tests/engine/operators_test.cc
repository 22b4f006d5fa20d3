// The conformance suite of the operators that have several algorithms or plans:
// every candidate, at random shapes, against the operator's own evaluation.
#include <algorithm>
#include <cmath>
#include <limits>
#include <random>
#include <set>

#include "engine/check/host_values.h"
#include "engine/regions/cover.h"
#include "graph/folding.h"
#include "graph/ops/attention.h"
#include "graph/ops/concat.h"
#include "graph/ops/depth_to_space.h"
#include "graph/ops/group_norm.h"
#include "graph/ops/mat_mul.h"
#include "graph/ops/normalization.h"
#include "graph/ops/reduction.h"
#include "graph/ops/squeeze_excite.h"
#include "graph/ops/transpose.h"
#include "gtest/gtest.h"
#include "tests/engine/support/rig.h"

namespace convd::testing {
namespace {

class Operators
    : public ::testing::TestWithParam<std::tuple<std::string, DataType>> {
 protected:
  int64_t Pick(std::initializer_list<int64_t> choices) {
    return choices.begin()[random_() % choices.size()];
  }

  HostTensor Noise(const Shape& shape, double mean = 0, double spread = 1) {
    HostTensor tensor = HostTensor::Zeros({type_, shape});
    std::normal_distribution<double> normal(mean, spread);
    for (int64_t i = 0; i < tensor.size(); ++i) tensor.Set(i, normal(random_));
    return tensor;
  }

  // Runs the operator with each candidate of its regions in turn. A GPU runs
  // the specialized form of the first too. The inputs in `turned` are sent with
  // their last two axes swapped, and reach the operator as views.
  void ExpectRight(const Operator& op, std::vector<HostTensor> tensors,
                   const std::set<size_t>& turned = {}) {
    std::vector<const HostTensor*> inputs;
    inputs.reserve(tensors.size());
    for (const HostTensor& tensor : tensors) inputs.push_back(&tensor);
    const HostTensor expected = Folding::Of(op, inputs).value().Compute()[0];
    Graph graph;
    std::vector<TensorDesc> descs;
    std::vector<Value*> operands;
    for (HostTensor& tensor : tensors) {
      op::Transpose swap;
      if (turned.contains(operands.size())) {
        for (int axis = 0; axis < tensor.rank(); ++axis)
          swap.axes.push_back(axis);
        std::reverse(swap.axes.end() - 2, swap.axes.end());
        tensor = Folding::Of(swap, {{&tensor}}).value().Compute()[0];
      }
      Value* x = graph.AddInput("", descs.emplace_back(tensor.desc));
      operands.push_back(swap.axes.empty() ? x : graph.Add(swap, {x}).output());
    }
    graph.AddOutput(graph.Add(op, operands).output());
    const Covering covering = Cover(graph, descs).value();
    std::vector<std::vector<Plan>> candidates;
    size_t most = 0;
    for (const Region& region : covering.regions) {
      candidates.push_back(Planner(AllAlgorithms(), rig_.info())
                               .Rank(region.workload, "")
                               .value()
                               .plans);
      most = std::max(most, candidates.back().size());
    }
    for (size_t turn = 0; turn < most + (rig_.info().is_gpu ? 1 : 0); ++turn) {
      std::vector<Plan> plans;
      std::string trace = KeyOf(descs);
      for (const std::vector<Plan>& all : candidates) {
        Plan& plan = plans.emplace_back(all[turn < all.size() ? turn : 0]);
        if (turn == most) plan.Specialize();
        algorithms_.insert(plan.algorithm);
        trace += " " + plan.algorithm + " (" + plan.variant + ")";
      }
      SCOPED_TRACE(trace);
      ExpectGives(Link(covering, std::move(plans), rig_.info()).value(),
                  tensors, expected);
    }
  }

  Rig& rig_ = Rig::For(std::get<0>(GetParam()));
  const DataType type_ = std::get<1>(GetParam());
  std::mt19937 random_{1};
  std::set<std::string> algorithms_;  // Those that have run.

 private:
  void ExpectGives(const Plan& plan, const std::vector<HostTensor>& inputs,
                   const HostTensor& expected) {
    std::vector<std::byte> output(expected.desc.bytes(), std::byte{0xff});
    Job job{.executable = Compile(plan, nullptr, rig_.kernels()).value(),
            .outputs = {output},
            .schedule = OnePass(plan)};
    for (const HostTensor& input : inputs)
      job.inputs.push_back({std::as_bytes(std::span(input.data))});
    ASSERT_EQ(rig_.executor().SubmitAndWait(std::move(job)).status(),
              absl::OkStatus());
    const std::vector<double> y = Decode(output, expected.desc.type);
    const double tolerance = type_ == DataType::kFloat16 ? 2e-3 : 2e-5;
    for (int64_t i = 0; i < expected.size(); ++i) {
      const double wanted = expected.Number(i);
      ASSERT_NEAR(y[i], wanted, tolerance * (1 + std::abs(wanted)))
          << "at " << i;
    }
  }
};

TEST_P(Operators, Attention) {
  // The heads that tensor cores take as they are, padded, and in slabs; and
  // others.
  for (const auto& [depth, width] : {std::pair{64, 64},
                                     {16, 24},
                                     {36, 60},
                                     {10, 6},
                                     {40, 128},
                                     {512, 512},
                                     {7, 66},
                                     {1, 1}}) {
    for (const bool biased : {false, true}) {
      const int64_t queries = Pick({1, 17, 70, 130});
      const int64_t keys = Pick({1, 64, 77, 197});
      std::vector<HostTensor> inputs = {Noise({2, 2, queries, depth}),
                                        Noise({2, Pick({1, 2}), keys, depth}),
                                        Noise({2, 2, keys, width})};
      if (biased) {
        // The first 70 keys are masked, which fills a whole step, unless no
        // other is left.
        HostTensor& bias =
            inputs.emplace_back(Noise({2, 1, Pick({1, queries}), keys}));
        const double masked = rig_.info().keeps_nan
                                  ? -std::numeric_limits<double>::infinity()
                                  : -6e4;
        for (int64_t i = 0; i < bias.size(); ++i) {
          if (i % keys < std::min<int64_t>(70, keys - 1)) bias.Set(i, masked);
        }
      }
      ExpectRight(op::Attention{1.5F / std::sqrt(static_cast<float>(depth))},
                  inputs);
    }
  }
  EXPECT_TRUE(algorithms_.contains("attention") &&
              algorithms_.contains("stored_scores"));
}

TEST_P(Operators, LayerNormsKeepTheirAccuracyAtALargeMean) {
  const double mean = type_ == DataType::kFloat16 ? 100 : 1e4;
  for (const int64_t length : {1, 3, 8, 96, 383, 1024, 5000}) {
    const int64_t axis = Pick({1, 2});
    Shape shape = {Pick({1, 3}), 5, 5};
    shape[axis] = length;
    for (const bool rms : {false, true}) {
      ExpectRight(
          op::LayerNorm{
              {1e-3F,
               {rms ? ActivationKind::kIdentity : ActivationKind::kGelu}},
              axis,
              rms},
          {Noise(shape, mean), Noise({length}), Noise({Pick({1, length})})});
    }
  }
  EXPECT_TRUE(algorithms_.contains("row_norm"));
}

TEST_P(Operators, RowsThatAreTooLongForAWorkGroup) {
  for (const bool rms : {false, true}) {
    ExpectRight(op::LayerNorm{{}, 0, rms},
                {Noise({40'000, 2}), Noise({40'000}), Noise({1})});
  }
  EXPECT_FALSE(algorithms_.contains("row_norm"));
}

TEST_P(Operators, Softmax) {
  using Kind = op::Normalization::Kind;
  for (const int64_t length : {1, 2, 21, 1000, 4099}) {
    for (const Kind kind : {Kind::kSoftmax, Kind::kLogSoftmax}) {
      ExpectRight(op::Normalization{kind, 1, 1},
                  {Noise({Pick({1, 37}), length}, -100, 3)});
    }
  }
}

TEST_P(Operators, GroupNormsKeepTheirAccuracyAtALargeMean) {
  const double mean = type_ == DataType::kFloat16 ? 100 : 1e4;
  for (const auto& [channels, groups] :
       {std::pair{1, 0}, {6, 2}, {32, 0}, {320, 32}, {135, 1}}) {
    const Shape shape = {Pick({1, 3}), channels, Pick({2, 9, 50}),
                         Pick({5, 33})};
    ExpectRight(
        op::GroupNorm{{1e-5F, {ActivationKind::kSwish, 1}}, groups},
        {Noise(shape, mean), Noise({channels}), Noise({Pick({1, channels})})});
  }
}

TEST_P(Operators, Means) {
  for (const int64_t inner : {1, 6, 32, 200}) {
    ExpectRight(op::Reduction{op::Reduction::Kind::kMean, {1}},
                {Noise({Pick({1, 3}), Pick({1, 49, 3136}), inner}, 1)});
  }
}

TEST_P(Operators, MatrixProducts) {
  for (const std::set<size_t>& turned :
       {std::set<size_t>{}, {0}, {1}, {0, 1}}) {
    for (const int64_t depth : {8, 104, 37, 296}) {
      // Only an axis that is contiguous must be aligned for tensor cores.
      const int64_t rows = turned.contains(0) ? Pick({8, 136}) : Pick({1, 150});
      const int64_t columns =
          turned.contains(1) ? Pick({3, 77}) : Pick({8, 72});
      ExpectRight(op::MatMul{},
                  {Noise({2, Pick({1, 3}), rows, depth}),
                   Noise({3, depth, columns}, 0, 2 / std::sqrt(depth))},
                  turned);
    }
  }
}

TEST_P(Operators, SqueezeAndExcite) {
  for (const auto& [channels, hidden] :
       {std::pair{1, 1}, {6, 3}, {32, 8}, {144, 6}, {330, 300}}) {
    const bool clamp = channels % 4 != 0;
    ExpectRight(
        op::SqueezeExcite{{ActivationKind::kSwish, 1}, clamp},
        {Noise({Pick({1, 3}), channels, Pick({1, 7, 56}), Pick({7, 33})}, 0.5),
         Noise({channels + 1, hidden}, 0, 2 / std::sqrt(channels)),
         Noise({hidden + 1, channels}, 0, 1 / std::sqrt(hidden))});
  }
}

TEST_P(Operators, DepthToSpaceOfImagesAndVolumes) {
  for (const Layout layout : {Layout::kNchw, Layout::kNhwc}) {
    for (const bool channels_first : {false, true}) {
      for (Shape shape : {Shape{2, 3, 5}, {2, 3, 4, 5}}) {
        shape.insert(layout == Layout::kNchw ? shape.begin() + 1 : shape.end(),
                     24);
        ExpectRight(op::DepthToSpace{layout, 2, channels_first},
                    {Noise(shape)});
      }
    }
  }
}

// Rows of a multiple of 8 elements are written in tiles.
TEST_P(Operators, Transpositions) {
  for (const int64_t length : {7, 8, 48, 96}) {
    ExpectRight(op::Transpose{{0, 3, 1, 2}}, {Noise({2, 2, length, 21})});
    ExpectRight(op::Transpose{{3, 0, 2, 1}}, {Noise({2, length, 3, 5})});
  }
}

TEST_P(Operators, Concats) {
  for (const int count : {1, 2, 7, 14}) {
    std::vector<HostTensor> parts;
    parts.reserve(count);
    const int64_t rows = Pick({1, 11});
    while (std::ssize(parts) < count)
      parts.push_back(Noise({rows, Pick({2, 4, 4, 6}), 4}));
    ExpectRight(op::Concat{1}, parts);
  }
  EXPECT_TRUE(algorithms_.contains("concat"));
}

INSTANTIATE_TEST_SUITE_P(
    All, Operators,
    ::testing::Combine(::testing::Values("opencl", "gles"),
                       ::testing::Values(DataType::kFloat32,
                                         DataType::kFloat16)),
    [](const auto& test) {
      return std::get<0>(test.param) + "_" +
             std::string(Name(std::get<1>(test.param)));
    });

}  // namespace
}  // namespace convd::testing
