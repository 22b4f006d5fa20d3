// The persistent loop for Hopper, on shapes that select it. Its plans can be
// checked anywhere, but only such a GPU runs them.
#include <algorithm>
#include <array>
#include <cmath>
#include <functional>
#include <limits>
#include <set>

#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "tests/engine/support/dice.h"
#include "tests/engine/support/hopper.h"
#include "tests/engine/support/rig.h"

namespace convd::testing {
namespace {

using enum DataType;

constexpr uint64_t kShapes = 12;
// With few compute units a work group takes many tiles. With many, sums are
// split.
constexpr std::array kUnits = {2, 132};

struct Family {
  std::string name;
  Spec spec;  // But for the geometry.
};

std::vector<Family> AllFamilies() {
  const auto family = [](std::string name, DataType type, int64_t groups,
                         int64_t in, int64_t out) {
    return Family{std::move(name),
                  {.groups = groups,
                   .in_channels = in,
                   .out_channels = out,
                   .layout = Layout::kNhwc,
                   .type = type,
                   .residual = groups > 1,
                   .per_channel = true,
                   .symmetric = true,
                   .activation = {ActivationKind::kRelu},
                   .algorithm = "gemm"}};
  };
  std::vector<Family> families = {
      family("nchw", kFloat16, 1, 64, 70),
      family("tf32", kFloat32, 1, 96, 136),
      family("float16", kFloat16, 2, 64, 136),
      family("float16_long", kFloat16, 1, 320, 264),
      family("float16_whole_cells", kFloat16, 1, 48, 168),
      family("float16_few_channels", kFloat16, 1, 3, 40),
      family("bundle", kFloat16, 16, 8, 8),
      family("bundle_of_16", kFloat16, 8, 16, 16),
      family("bundle_of_32", kFloat16, 4, 32, 32),
      family("float32_bundle", kFloat32, 8, 8, 8),
      family("float32_bundle_of_16", kFloat32, 4, 16, 16),
      family("float32_long", kFloat32, 1, 480, 168),
      family("float32_few_channels", kFloat32, 1, 3, 40),
      family("float32", kFloat32, 2, 64, 100),
      family("float32_whole_cells", kFloat32, 1, 20, 70),
      family("int8", kInt8, 1, 256, 136),
      family("int8_embedded", kInt8, 1, 16, 128),
      family("uint8_whole_cells", kUint8, 1, 80, 44),
      family("float16_volume", kFloat16, 1, 64, 40),
      family("float16_volume_whole_cells", kFloat16, 1, 32, 32),
      family("float16_volume_of_one_channel", kFloat16, 1, 1, 32),
      family("float32_volume", kFloat32, 1, 32, 32),
      family("float16_embedded", kFloat16, 1, 64, 64),
      family("float16_embedded_whole_cells", kFloat16, 1, 24, 32),
      family("float32_embedded", kFloat32, 1, 32, 32)};
  for (auto& [name, spec] : families) {
    if (absl::StrContains(name, "volume")) spec.rank = 3;
    if (!absl::StrContains(name, "embedded")) continue;
    const int64_t run = IsQuantized(spec.type) ? 16 : 8;
    spec.input_margins = {run, 2 * run};
    spec.output_margins = {3 * run, run};
    spec.residual_margins = {0, run};
    spec.residual = spec.add_after_activation = true;
    spec.scaled = spec.type == kFloat16;
  }
  families[0].spec.layout = Layout::kNchw;
  families[1].spec.fast_math = true;
  return families;
}

Spec WithGeometry(Spec spec, uint64_t seed) {
  Dice dice(spec.seed = seed);
  spec.batch = dice.In(1, 5);
  spec.data = dice.Of({Data::kRandom, Data::kPositive, Data::kEdge});
  const bool pointwise = seed % 6 == 0;
  for (int axis = 3 - spec.rank; axis <= kWidth; ++axis) {
    spec.filter[axis] = pointwise ? 1 : dice.Of<int64_t>({1, 2, 3, 3, 3, 5});
    if (spec.rank == 3)
      spec.filter[axis] = std::min<int64_t>(spec.filter[axis], 3);
    spec.stride[axis] = dice.Of<int64_t>({1, 1, 1, 2, 3});
    spec.dilation[axis] = dice.Of<int64_t>({1, 1, 2});
    const int64_t margin = (spec.filter[axis] - 1) * spec.dilation[axis];
    spec.before[axis] = dice.In(0, margin);
    spec.after[axis] = dice.In(0, margin - spec.before[axis]);
    spec.input[axis] = margin + dice.In(1, spec.rank == 3 ? 9 : 20);
  }
  if (seed % 6 == 1) {  // Too wide for a patch to serve the whole filter.
    spec.batch = 2;
    spec.input = {1, 4, 400};
    spec.filter = {1, 3, 3};
    spec.stride = spec.dilation = kOnes;
    spec.before = spec.after = {0, 1, 1};
    if (spec.rank == 3) {
      spec.input = {3, 2, 400};
      spec.filter[kDepth] = 3;
      spec.before = spec.after = kOnes;
    }
  }
  return spec;
}

std::vector<Plan> PersistentPlans(const Problem& problem, DeviceInfo device,
                                  int units) {
  device.speed.compute_units = units;
  std::vector<Plan> plans =
      Planner(AllAlgorithms(), device).Rank(problem, "gemm").value().plans;
  std::erase_if(plans, std::not_fn(IsPersistent));
  return plans;
}

// The most cells that a tile's windows span, as shaders/tensor_core/patch.h
// counts them.
int64_t LargestPatchCells(const Plan& plan) {
  const auto of = [&](std::string_view name) { return ValueOf(plan, name); };
  const auto first_cell = [&](int64_t position) {
    const int64_t row = position / of("OUT_W");
    const int64_t plane = row / of("OUT_H");
    const int64_t z =
        plane / of("OUT_D") * of("IN_D") + plane % of("OUT_D") * of("STRIDE_D");
    const int64_t y = z * of("IN_H") + row % of("OUT_H") * of("STRIDE_H");
    return y * of("IN_W") + position % of("OUT_W") * of("STRIDE_W");
  };
  int64_t most = 0;
  for (int64_t first = 0; first < of("POSITIONS"); first += of("TILE_M")) {
    const int64_t last = std::min(first + of("TILE_M"), of("POSITIONS")) - 1;
    most = std::max(most, first_cell(last) - first_cell(first));
  }
  return most + of("WINDOW_CELLS");
}

void ExpectRight(Rig& rig, const Example& example) {
  SCOPED_TRACE(example.spec());
  // Many plans give the same bits, and the reference is slow.
  std::set<std::vector<std::byte>> accepted;
  for (const int units : kUnits) {
    const std::vector<Plan> plans =
        PersistentPlans(example.problem(), rig.info(), units);
    for (const Plan& plan : plans) StartCompiling(plan, rig.kernels());
    for (const Plan& plan : plans) {
      SCOPED_TRACE(absl::StrCat(plan.variant, " on ", units, " compute units"));
      const auto output = rig.Run(example, plan);
      ASSERT_TRUE(output.ok()) << output.status();
      ASSERT_TRUE(rig.Run(example, plan) == output) << "two runs differ";
      if (!accepted.insert(*output).second) continue;
      ASSERT_TRUE(example.Accepts(*output));
    }
  }
}

using Persistent = ::testing::TestWithParam<Family>;

TEST_P(Persistent, PatchesFitTheirSlots) {
  std::set<uint64_t> selected;
  for (uint64_t seed = 0; seed < kShapes; ++seed) {
    const Example example(WithGeometry(GetParam().spec, seed));
    SCOPED_TRACE(example.spec());
    for (const int units : kUnits) {
      for (const Plan& plan :
           PersistentPlans(example.problem(), HopperInfo(), units)) {
        const auto of = [&](std::string_view name) {
          return ValueOf(plan, name);
        };
        const int64_t cell_bytes =
            of("SLICED") != 0 ? 128 : of("IN_CHUNKS") * 16;
        EXPECT_LE(128 + LargestPatchCells(plan) * cell_bytes, of("SLOT_BYTES"));
        EXPECT_LE(1024 + of("STAGES_AT") +
                      of("STAGES") * of("PARTS") * of("WEIGHT_ROWS") * 128 +
                      of("PATCH_SLOTS") * of("SLOT_BYTES"),
                  std::get<Dispatch>(plan.steps.back()).local_bytes());
        selected.insert(seed);
      }
    }
  }
  EXPECT_GT(selected.size(), kShapes / 2);
}

TEST_P(Persistent, KeepsTheContract) {
  Rig& rig = Rig::For("opencl");
  if (rig.info().ptx_target != 90) GTEST_SKIP() << "needs a Hopper GPU";
  for (uint64_t seed = 0; seed < kShapes; ++seed) {
    Example example(WithGeometry(GetParam().spec, seed));
    ExpectRight(rig, example);
    if (IsQuantized(example.spec().type) || seed % 3 != 2) continue;
    example.x().front() = std::numeric_limits<double>::infinity();
    example.x()[example.x().size() / 2] =
        std::numeric_limits<double>::quiet_NaN();
    ExpectRight(rig, example);
  }
}

INSTANTIATE_TEST_SUITE_P(All, Persistent, ::testing::ValuesIn(AllFamilies()),
                         [](const auto& test) { return test.param.name; });

// Data whose range float16 cannot hold, for the variants with scaled parts.
class Scaled : public ::testing::Test {
 protected:
  static constexpr int64_t kChannels = 64;
  static constexpr int64_t kFilters = 100;
  static constexpr int64_t kCells = int64_t{9} * 11;
  static constexpr int64_t kTaps = 9;

  void SetUp() override {
    if (rig_.info().ptx_target != 90) GTEST_SKIP() << "needs a Hopper GPU";
    ASSERT_TRUE(std::ranges::any_of(
        PersistentPlans(Layer().problem(), rig_.info(), kUnits[0]), IsScaled));
  }

  static Example Layer() {
    return Example({.batch = 3,
                    .in_channels = kChannels,
                    .out_channels = kFilters,
                    .input = {1, 9, 11},
                    .filter = {1, 3, 3},
                    .same = true,
                    .layout = Layout::kNhwc,
                    .bias = false,
                    .algorithm = "gemm"});
  }

  // Multiplies each value by 2 to the power that `exponent` gives for its
  // index.
  static void Scale(std::vector<double>& values,
                    const std::function<int64_t(int64_t)>& exponent) {
    for (int64_t index = 0; double& value : values) {
      value = std::ldexp(value, static_cast<int>(exponent(index++)));
    }
  }

  Rig& rig_ = Rig::For("opencl");
};

TEST_F(Scaled, HoldsAtEveryMagnitude) {
  for (const int x : {-100, -40, 0, 40, 120}) {
    for (const int product : {-60, 0, 60}) {
      if (std::abs(product - x) > 100) continue;
      Example example = Layer();
      Scale(example.x(), [&](int64_t) { return x; });
      Scale(example.w(), [&](int64_t) { return product - x; });
      ExpectRight(rig_, example);
    }
  }
}

TEST_F(Scaled, PixelsAndFiltersMayDifferVastly) {
  Example example = Layer();
  Scale(example.x(), [](int64_t i) { return i % kCells * 7 % 100 - 50; });
  Scale(example.w(), [](int64_t i) { return i / kTaps / kChannels - 50; });
  ExpectRight(rig_, example);
}

// All terms count alike, though most operands vanish beside their neighbours.
// The spreads pass the point where rows start to be recomputed.
TEST_F(Scaled, FaintChannelsMayHaveLargeWeights) {
  for (int spread = 4; spread <= 48; spread += 4) {
    const auto of = [&](int64_t channel) { return channel % 3 * spread / 2; };
    Example example = Layer();
    Scale(example.x(), [&](int64_t i) { return of(i / kCells % kChannels); });
    Scale(example.w(), [&](int64_t i) { return -of(i / kTaps % kChannels); });
    ExpectRight(rig_, example);
  }
}

TEST_F(Scaled, ABrightChannelMayHaveNoWeight) {
  Example example = Layer();
  Scale(example.x(), [](int64_t i) { return i / kCells % 32 == 5 ? 60 : 0; });
  for (int64_t i = 0; double& w : example.w()) {
    if (i++ / kTaps % 32 == 5) w = 0;
  }
  ExpectRight(rig_, example);
}

TEST_F(Scaled, RecomputedRowsLeaveTheOthersBitsAlone) {
  const Example clean = Layer();
  Example spoiled = Layer();
  spoiled.x()[kChannels * kCells] = std::numeric_limits<double>::quiet_NaN();
  for (const Plan& plan : PersistentPlans(clean.problem(), rig_.info(), 132)) {
    const auto before = Decode(rig_.Run(clean, plan).value(), kFloat32);
    const auto after = Decode(rig_.Run(spoiled, plan).value(), kFloat32);
    int64_t changed = 0;
    for (size_t i = 0; i < before.size(); ++i)
      changed += before[i] != after[i] ? 1 : 0;
    // A corner lies in four windows.
    EXPECT_EQ(changed, 4 * kFilters) << plan.variant;
  }
}

}  // namespace
}  // namespace convd::testing
