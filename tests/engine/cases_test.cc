// Chosen layers that random shapes seldom meet, on every algorithm that takes
// them: inputs of kinds that broke other engines, and the widest tiles.
#include <algorithm>
#include <cmath>
#include <functional>
#include <limits>
#include <map>

#include "tests/engine/support/dice.h"
#include "tests/engine/support/hopper.h"
#include "tests/engine/support/rig.h"

namespace convd::testing {
namespace {

constexpr double kNan = std::numeric_limits<double>::quiet_NaN();
constexpr double kInfinity = std::numeric_limits<double>::infinity();

class Cases : public ::testing::TestWithParam<const char*> {
 protected:
  // A GPU takes every plan. A CPU driver compiles for seconds, so it takes one
  // of each algorithm: a compiled one if it can.
  void ExpectRight(const Example& example) {
    std::vector<Plan> plans = rig_.Plans(example);
    if (!rig_.info().is_gpu) {
      std::ranges::stable_partition(
          plans, [&](const Plan& plan) { return rig_.HasRunKernelsOf(plan); });
      std::map<std::string, int> seen;
      std::erase_if(plans,
                    [&](const Plan& plan) { return seen[plan.algorithm]++; });
    }
    for (const Plan& plan : plans) StartCompiling(plan, rig_.kernels());
    for (const Plan& plan : plans) EXPECT_TRUE(rig_.Passes(example, plan));
  }
  void ExpectRight(const Spec& spec) { ExpectRight(Example(spec)); }

  // For the variants that only a GPU is offered. A CPU driver takes the first.
  void ExpectRightAsOnAGpu(const Example& example,
                           const std::function<bool(const Plan&)>& wanted) {
    DeviceInfo gpu = rig_.info();
    gpu.is_gpu = true;
    gpu.speed.compute_units = 132;
    std::vector<Plan> plans =
        Planner(AllAlgorithms(), gpu)
            .Rank(example.problem(), example.spec().algorithm)
            .value()
            .plans;
    std::erase_if(plans, std::not_fn(wanted));
    ASSERT_FALSE(plans.empty()) << example.spec();
    if (rig_.info().is_gpu) {
      plans.emplace_back(Plan(plans[0])).Specialize();
    } else {
      plans.resize(1);
    }
    for (const Plan& plan : plans) StartCompiling(plan, rig_.kernels());
    for (const Plan& plan : plans) EXPECT_TRUE(rig_.Passes(example, plan));
  }

  Rig& rig_ = Rig::For(GetParam());
};

TEST_P(Cases, SamePaddingOfAnEvenFilter) {
  ExpectRight({.input = {1, 4, 4}, .filter = {1, 2, 2}, .same = true});
}

TEST_P(Cases, StrideWithPaddingAtTheEndOnly) {
  ExpectRight({.input = {1, 4, 4},
               .filter = {1, 3, 3},
               .stride = {1, 2, 2},
               .after = {0, 1, 1}});
}

TEST_P(Cases, TwoGroupsOfOneChannel) {
  ExpectRight({.groups = 2, .input = {1, 9, 9}, .filter = {1, 3, 3}});
}

TEST_P(Cases, PositionsPassSixteenBits) {
  ExpectRight({.input = {1, 256, 256}, .filter = {1, 3, 3}, .same = true});
}

TEST_P(Cases, Float16ProductsThatOverflowAndCancel) {
  Example example(
      {.in_channels = 4, .type = DataType::kFloat16, .bias = false});
  example.x() = {200, 200, 200, 200};
  example.w() = {200, 200, -200, -200};
  ExpectRight(example);
  const auto output = rig_.Run(example, rig_.Plans(example)[0]);
  ASSERT_TRUE(output.ok()) << output.status();
  EXPECT_EQ(Decode(*output, DataType::kFloat16), std::vector{0.0});
}

TEST_P(Cases, NanAndInfinityReachOnlyTheirWindows) {
  Example example({.input = {1, 64, 64}, .filter = {1, 15, 15}, .same = true});
  example.x()[20 * 64 + 35] = kNan;
  ExpectRight(example);
  example.x()[20 * 64 + 35] = -kInfinity;
  ExpectRight(example);
}

TEST_P(Cases, NanStaysInItsSampleAndGroup) {
  for (const DataType type : {DataType::kFloat32, DataType::kFloat16}) {
    const int64_t channels = type == DataType::kFloat16 ? 8 : 3;
    Example example({.batch = 2,
                     .groups = 8,
                     .in_channels = channels,
                     .out_channels = channels,
                     .input = {1, 11, 13},
                     .filter = {1, 3, 3},
                     .same = true,
                     .layout = Layout::kNhwc,
                     .type = type,
                     .residual = true});
    std::fill_n(example.x().begin() + channels * 11 * 13, channels * 11 * 13,
                kNan);
    ExpectRight(example);
  }
}

TEST_P(Cases, BoxFilterOnAFlatImage) {
  ExpectRight(
      {.input = {1, 80, 80}, .filter = {1, 63, 63}, .data = Data::kFlat});
}

TEST_P(Cases, Im2colWouldPassThirtyTwoBits) {
  const Example example(
      {.input = {1, 2048, 2048}, .filter = {1, 33, 33}, .same = true});
  const Plan plan = rig_.Plans(example)[0];
  EXPECT_LT(MemoryBytes(plan), 10 * example.input_desc().bytes());
  EXPECT_TRUE(rig_.Passes(example, plan));
}

// 400 x 400 terms also pass llvmpipe's cap on loops.
TEST_P(Cases, VeryLongSums) {
  ExpectRight({.input = {1, 401, 402},
               .filter = {1, 400, 400},
               .data = Data::kPositive});
}

TEST_P(Cases, LongSumsOverChannels) {
  for (const DataType type : {DataType::kFloat32, DataType::kFloat16}) {
    for (const Data data : {Data::kPositive, Data::kFlat, Data::kEdge}) {
      ExpectRight({.in_channels = 1200,
                   .out_channels = 40,
                   .input = {1, 6, 6},
                   .filter = {1, 3, 3},
                   .layout = Layout::kNhwc,
                   .type = type,
                   .algorithm = "gemm",
                   .data = data});
    }
  }
}

TEST_P(Cases, WideLayers) {
  Spec spec = {.batch = 2,
               .in_channels = 80,
               .out_channels = 264,
               .input = {1, 13, 11},
               .filter = {1, 3, 3},
               .same = true,
               .layout = Layout::kNhwc,
               .symmetric = true,
               .algorithm = "gemm"};
  for (const DataType type :
       {DataType::kInt8, DataType::kFloat16, DataType::kFloat32}) {
    spec.type = type;
    spec.residual = !IsQuantized(type);
    ExpectRight(spec);
  }
  spec.fast_math = true;
  ExpectRight(spec);
}

TEST_P(Cases, DepthwiseWithOneChannelForEachWorkItem) {
  const Spec large = {.batch = 2,
                      .groups = 37,
                      .input = {1, 10, 17},
                      .filter = {1, 5, 4},
                      .before = {0, 3, 1},
                      .after = {0, 0, 2},
                      .layout = Layout::kNhwc,
                      .residual = true,
                      .algorithm = "depthwise"};
  Spec strided = large;
  strided.filter = {1, 3, 3};
  strided.stride = {1, 2, 2};
  strided.residual = false;
  if (rig_.info().backend == Backend::kOpenCl) {
    strided.type = DataType::kFloat16;
  }
  for (const Spec& spec : {large, strided}) {
    Example example(spec);
    example.x()[200] = kNan;
    ExpectRightAsOnAGpu(example, [](const Plan& plan) {
      return plan.variant.starts_with("planar");
    });
  }
}

// For variants that GLES lacks.
class OpenClCases : public Cases {
 protected:
  // On any other device, it only checks that Hopper is offered such plans.
  void ExpectRightOnHopper(const Example& example,
                           const std::function<bool(const Plan&)>& wanted) {
    const bool runs = rig_.info().ptx_target == 90;
    std::vector<Plan> plans =
        Planner(AllAlgorithms(), runs ? rig_.info() : HopperInfo())
            .Rank(example.problem(), "gemm")
            .value()
            .plans;
    std::erase_if(plans, std::not_fn(wanted));
    ASSERT_FALSE(plans.empty()) << example.spec();
    if (!runs) return;
    plans.emplace_back(Plan(plans[0])).Specialize();
    for (const Plan& plan : plans) EXPECT_TRUE(rig_.Passes(example, plan));
  }
};
INSTANTIATE_TEST_SUITE_P(All, OpenClCases, ::testing::Values("opencl"));

TEST_P(OpenClCases, DepthwiseRollingDownStrips) {
  // These give work items four channels, two and one.
  for (const auto& [channels, side, stride] :
       {std::array{24, 3, 1}, {16, 3, 2}, {38, 5, 2}, {37, 7, 1}, {6, 4, 1}}) {
    Dice dice(channels);
    const Margins margins = channels % 8 == 0 ? Margins{8, 16} : Margins{};
    Example example({.batch = 2,
                     .groups = channels,
                     .input = {1, dice.In(8, 80), dice.In(8, 20)},
                     .filter = {1, side, side == 4 ? 3 : side},
                     .stride = {1, stride, stride},
                     .before = {0, dice.In(0, 8), dice.In(0, 8)},
                     .after = {0, dice.In(0, 8), dice.In(0, 8)},
                     .layout = Layout::kNhwc,
                     .type = DataType::kFloat16,
                     .input_margins = margins,
                     .output_margins = margins,
                     .activation = {ActivationKind::kBoundedRelu, 6},
                     .algorithm = "depthwise"});
    example.x()[200] = kNan;
    example.x().back() = kInfinity;
    ExpectRightAsOnAGpu(example, [](const Plan& plan) {
      return plan.variant.starts_with("rolling");
    });
  }
}

TEST_P(OpenClCases, StemsAndSpreadTiles) {
  for (uint64_t seed = 0; seed < 18; ++seed) {
    Dice dice(seed);
    const bool stem = seed < 12;
    const int rank = seed % 4 == 3 ? 3 : 2;
    const auto sizes = [&](int64_t least, int64_t most) {
      return Dims{rank == 3 ? dice.In(least, std::min<int64_t>(most, least + 2))
                            : std::min<int64_t>(least, 1),
                  dice.In(least, most), dice.In(least, most)};
    };
    Example example({.rank = rank,
                     .batch = stem ? 3 : 1,
                     .in_channels = stem ? dice.In(1, 4) : 8 * dice.In(17, 40),
                     .out_channels = dice.In(33, 100),
                     .input = stem ? sizes(7, 30) : sizes(4, 6),
                     .filter = sizes(1, stem && rank == 2 ? 6 : 3),
                     .stride = sizes(1, seed % 2 == 0 ? 4 : 2),
                     .before = sizes(0, stem ? 7 : 1),
                     .after = sizes(0, 1),
                     .layout = Layout::kNhwc,
                     .type = std::array{DataType::kFloat16, DataType::kInt8,
                                        DataType::kUint8}[seed % 3],
                     .residual = dice.OneIn(3),
                     .symmetric = true,
                     .activation = {ActivationKind::kRelu},
                     .algorithm = "gemm"});
    if (seed % 3 == 0) example.x()[40] = kNan;
    ExpectRightOnHopper(example, [&](const Plan& plan) {
      return stem ? plan.variant.starts_with("stem")
                  : plan.variant.starts_with("mma") &&
                        ValueOf(plan, "GROUPS_K") > 1;
    });
  }
}

TEST_P(OpenClCases, SmallLayersWithWeightsInRegisters) {
  for (uint64_t seed = 0; seed < 10; ++seed) {
    Dice dice(seed);
    const int64_t side = std::array{3, 1, 3, 5, 2}[seed % 5];
    const int64_t stride = seed % 4 == 2 ? 2 : 1;
    const int64_t dilation = seed % 4 == 3 ? 2 : 1;
    const bool embedded = seed % 3 == 0;
    Example example(
        {.batch = dice.In(1, 3),
         .in_channels =
             32 * (side == 1 ? dice.In(8, 40) : dice.In(2, 7 - side)),
         .out_channels = embedded ? 8 * dice.In(1, 9) : dice.In(5, 70),
         .input = {1, dice.In(5, 11), 2 * dice.In(3, 6)},
         .filter = {1, side, side},
         .stride = {1, stride, stride},
         .dilation = {1, dilation, dilation},
         .same = true,
         .layout = Layout::kNhwc,
         .type = DataType::kFloat16,
         .residual = seed % 2 == 0,
         .input_margins = embedded ? Margins{8, 16} : Margins{},
         .output_margins = embedded ? Margins{16, 8} : Margins{},
         .activation = {ActivationKind::kRelu},
         .algorithm = "gemm"});
    example.x()[40] = kNan;
    ExpectRightOnHopper(example, [](const Plan& plan) {
      return plan.variant.starts_with("small");
    });
  }
}

TEST_P(Cases, DepthwiseInPackedBytes) {
  for (const int stride : {1, 2}) {
    const Example example({.batch = 2,
                           .groups = 48,
                           .in_channels = 1,
                           .out_channels = 1,
                           .input = {1, 17, 9},
                           .filter = {1, 3, 3},
                           .stride = {1, stride, stride},
                           .before = {0, 1, 2},
                           .after = {0, 1, 0},
                           .layout = Layout::kNhwc,
                           .type = DataType::kInt8,
                           .residual = stride == 2,
                           .per_channel = true,
                           .input_margins = {16, 32},
                           .output_margins = {32, 0},
                           .symmetric = true,
                           .algorithm = "depthwise"});
    ExpectRightAsOnAGpu(example, [](const Plan& plan) {
      return plan.variant.starts_with("packed");
    });
  }
}

TEST_P(Cases, FftTilesFittedToOneShape) {
  Example example({.out_channels = 16,
                   .input = {1, 16, 250},
                   .filter = {1, 9, 9},
                   .same = true,
                   .algorithm = "fft"});
  example.x()[500] = 1e9;
  ExpectRightAsOnAGpu(example, [](const Plan& plan) {
    return plan.variant.ends_with("fused") && !plan.universal;
  });
}

TEST_P(Cases, FullyConnectedBehindEitherFlatten) {
  for (const DataType type : {DataType::kFloat32, DataType::kUint8}) {
    for (const Layout layout : {Layout::kNchw, Layout::kNhwc}) {
      for (const auto trained : {WeightLayout::kOihw, WeightLayout::kOhwi}) {
        const Example example({.batch = 3,
                               .in_channels = 7,
                               .out_channels = 101,
                               .input = {1, 3, 5},
                               .filter = {1, 3, 5},
                               .fully_connected = true,
                               .layout = layout,
                               .weight_layout = trained,
                               .type = type});
        EXPECT_TRUE(rig_.Passes(example, rig_.Plans(example)[0]));
      }
    }
  }
}

TEST_P(Cases, EveryActivationOverItsRange) {
  Spec spec = {
      .rank = 1, .input = {1, 1, 12}, .bias = false, .algorithm = "direct"};
  for (int kind = 0; kind <= static_cast<int>(ActivationKind::kSqrt); ++kind) {
    spec.activation = {static_cast<ActivationKind>(kind), 0.75F, 1.5F};
    Example example(spec);
    example.w() = {1};
    example.x() = {-1e4F, -90,  -3.5, -1, -1e-6F, 0,
                   1e-6F, 0.25, 2.5,  90, 1e4F,   kNan};
    const auto output = rig_.Run(example, rig_.Plans(example)[0]);
    ASSERT_TRUE(output.ok()) << output.status();
    const std::vector<double> y = Decode(*output, DataType::kFloat32);
    for (size_t i = 0; i < y.size(); ++i) {
      const double x = example.x()[i];
      const double expected = Activated(spec.activation, x);
      SCOPED_TRACE(::testing::Message() << "kind " << kind << " of " << x);
      ASSERT_EQ(std::isnan(y[i]), std::isnan(expected));
      if (std::isnan(expected)) continue;
      EXPECT_NEAR(
          y[i], expected,
          1e-5 * std::abs(expected) + 1e-6 * std::min(std::abs(x), 1.0));
    }
  }
}

TEST_P(Cases, SamePlanGivesSameBits) {
  const Example example({.in_channels = 300,
                         .out_channels = 9,
                         .input = {1, 5, 5},
                         .filter = {1, 3, 3},
                         .algorithm = "gemm"});
  const std::vector<Plan> plans = rig_.Plans(example);
  const auto split = std::ranges::find(plans, false, &Plan::universal);
  ASSERT_NE(split, plans.end());
  const auto first = rig_.Run(example, *split);
  ASSERT_TRUE(first.ok()) << first.status();
  for (int i = 0; i < 10; ++i) EXPECT_TRUE(rig_.Run(example, *split) == first);
}

INSTANTIATE_TEST_SUITE_P(All, Cases, ::testing::Values("opencl", "gles"),
                         [](const auto& test) { return test.param; });

}  // namespace
}  // namespace convd::testing
