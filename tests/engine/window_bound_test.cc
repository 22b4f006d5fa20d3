// The accuracy contract's second bound, on frames whose brightness varies by
// orders of magnitude: each output is as accurate as its own window.
#include <algorithm>
#include <cmath>
#include <string>
#include <tuple>
#include <vector>

#include "absl/strings/str_cat.h"
#include "engine/runtime/executable.h"
#include "tests/engine/support/dice.h"
#include "tests/engine/support/transforms.h"

namespace convd::testing {
namespace {

enum class Frame : uint8_t { kOutliers, kFill, kStep, kDecay, kMask };
enum class Filter : uint8_t { kRandom, kBox, kGaussian, kEdge, kPoint };

constexpr uint64_t kFrameKinds = 5;
constexpr int kFilterKinds = 5;

void RoundToType(std::vector<double>& values, DataType type) {
  values = Decode(Encode(values, type), type);
}

void DrawFilter(Dice& dice, Example& example) {
  const Spec& spec = example.spec();
  const auto kind = static_cast<Filter>(dice.In(0, kFilterKinds - 1));
  if (kind == Filter::kRandom) return;
  const double sharpness = dice.Between(4, 60);
  const int64_t edge_axis = dice.In(3 - spec.rank, 2);
  const auto terms = static_cast<double>(example.problem().terms());
  for (int64_t index = 0; double& w : example.w()) {
    const Dims tap = Unflatten(index++, spec.filter);
    double distance = 0;  // Squared, in filter sizes.
    for (int axis = 0; axis < 3; ++axis) {
      const int64_t offset = tap[axis] - spec.filter[axis] / 2;
      distance += std::pow(
          static_cast<double>(offset) / static_cast<double>(spec.filter[axis]),
          2);
    }
    w = 1 / terms;
    if (kind == Filter::kGaussian) w *= std::exp(-sharpness * distance);
    if (kind == Filter::kEdge && tap[edge_axis] % 2 == 1) w = -w;
    if (kind == Filter::kPoint) w = distance == 0 ? 1 : 0;
  }
  RoundToType(example.w(), spec.type);
}

// The background is flat or noisy. How far the bright parts lie above it is
// drawn from a range that holds the point where a transform is just good
// enough.
void DrawFrame(Dice& dice, Frame kind, Example& example) {
  const Spec& spec = example.spec();
  const bool half = spec.type == DataType::kFloat16;
  const double background = half ? 0x1p-6 : std::pow(10, dice.Between(-3, 3));
  const double bright =
      background * std::pow(10, dice.Between(1, half ? 6 : 7));
  const double noise = dice.Of({0.0, 0.1, 2.0});
  const int64_t axis = dice.In(3 - spec.rank, 2);
  const int64_t edge = dice.In(0, spec.input[axis] - 1);
  const double rate = dice.Between(0.05, 1.5);
  std::vector<double>& x = example.x();
  for (int64_t index = 0; double& value : x) {
    const int64_t past = Unflatten(index++, spec.input)[axis] - edge;
    const double wobble = 1 + noise * dice.Between(-1, 1);
    value = kind == Frame::kMask ? 0 : background * wobble;
    if (kind == Frame::kStep && past >= 0) value = bright * wobble;
    if (kind == Frame::kDecay) {
      value = bright * wobble * std::exp(-rate * std::abs(past));
    }
  }
  if (kind != Frame::kStep && kind != Frame::kDecay) {
    const double fill = half ? 16384 : 9.97e36;
    for (int64_t count = dice.In(1, 6); count > 0; --count) {
      x[dice.In(0, std::ssize(x) - 1)] = kind == Frame::kFill ? fill : bright;
    }
  }
  RoundToType(x, spec.type);
}

// Layers that differ only in what kernels take at run time.
struct Layers {
  std::string name;
  Spec spec;
  std::string variant;  // The one plan that a CPU driver compiles.
};

std::vector<Layers> AllLayers() {
  Spec grouped = Square("fft", 40, 9);
  grouped.groups = 3;
  grouped.out_channels = 2;
  grouped.layout = Layout::kNhwc;
  grouped.type = DataType::kFloat16;
  Spec deep = Square("fft", 24, 5);
  deep.in_channels = deep.out_channels = 9;
  Spec winograd = Square("winograd", 30, 3);
  winograd.in_channels = 5;
  winograd.out_channels = 2;
  return {
      {"line",
       {.rank = 1,
        .input = {1, 1, 1500},
        .filter = {1, 1, 101},
        .algorithm = "fft"},
       "tile 512, fused"},
      {"image", Square("fft", 64, 15), "tile 32x32, fused"},
      {"large_filter", Square("fft", 90, 37), "tile 80x80, fused"},
      {"volume",
       {.rank = 3,
        .input = {13, 20, 23},
        .filter = {3, 6, 6},
        .algorithm = "fft"},
       "tile 8x16x16"},
      {"grouped_float16", grouped, "tile 32x32, fused"},
      {"many_channels", deep, "tile 16x16, product"},
      {"winograd_2", winograd, "F(2x2), tile 32x32"},
      {"winograd_4", winograd, "F(4x4), tile 32x32"},
  };
}

Spec Varied(Spec spec, Dice& dice, uint64_t seed) {
  spec.seed = seed;
  spec.batch = dice.In(1, 2);
  spec.bias = dice.OneIn(3);
  spec.same = dice.OneIn(2);
  for (int axis = 3 - spec.rank; axis < 3; ++axis) {
    spec.input[axis] += dice.In(0, 9);
    spec.before[axis] = dice.In(0, spec.filter[axis]);
    spec.after[axis] = dice.In(0, spec.filter[axis]);
    if (spec.algorithm == "fft" && dice.OneIn(5)) spec.stride[axis] = 2;
  }
  return spec;
}

using WindowBound = ::testing::TestWithParam<std::tuple<const char*, Layers>>;

TEST_P(WindowBound, HoldsOnEveryKindOfFrame) {
  const auto& [backend, layers] = GetParam();
  Rig& rig = Rig::For(backend);
  int repaired = 0;
  for (uint64_t seed = 0; seed < (rig.info().is_gpu ? 100U : 15U); ++seed) {
    Dice dice(seed);
    Example example(Varied(layers.spec, dice, seed));
    DrawFilter(dice, example);
    DrawFrame(dice, static_cast<Frame>(seed % kFrameKinds), example);
    std::vector<Plan> plans = {Variant(rig, example, layers.variant)};
    if (!rig.Passes(example, WithoutRepairs(plans[0]))) ++repaired;
    // A GPU takes every plan, and one as the tuner would compile it.
    if (rig.info().is_gpu && seed < 2 * kFrameKinds) {
      plans = rig.Plans(example);
      if (seed == 0) plans.emplace_back(Plan(plans[0])).Specialize();
    }
    for (const Plan& plan : plans) StartCompiling(plan, rig.kernels());
    for (const Plan& plan : plans) ASSERT_TRUE(rig.Passes(example, plan));
  }
  // The frames are hard enough to break the bound, where a transform can.
  if (layers.name != "winograd_2") {
    EXPECT_GT(repaired, 0);
  }
}

INSTANTIATE_TEST_SUITE_P(All, WindowBound,
                         ::testing::Combine(::testing::Values("opencl", "gles"),
                                            ::testing::ValuesIn(AllLayers())),
                         [](const auto& test) {
                           return absl::StrCat(std::get<0>(test.param), "_",
                                               std::get<1>(test.param).name);
                         });

class LargeFilter : public ::testing::TestWithParam<const char*> {
 protected:
  static Example UnderAGaussian() {
    Spec spec = Square("fft", 150, 37);
    spec.bias = false;
    Example example(spec);
    for (int64_t index = 0; double& w : example.w()) {
      const Dims tap = Unflatten(index++, spec.filter);
      w = std::exp(-(std::pow(tap[1] - 18, 2) + std::pow(tap[2] - 18, 2)) / 72);
    }
    RoundToType(example.w(), spec.type);
    return example;
  }

  Rig& rig_ = Rig::For(GetParam());
  Example example_ = UnderAGaussian();
  const Plan plan_ = Variant(rig_, example_, "tile 80x80, fused");
};

TEST_P(LargeFilter, AStarFieldNeedsNoRepair) {
  Dice dice(1);
  for (double& value : example_.x()) {
    value = static_cast<double>(dice.OneIn(2000) ? 65535 : dice.In(90, 110));
  }
  ExpectClean(rig_, example_, plan_);
}

TEST_P(LargeFilter, ASparseMaskNeedsNoDirectSums) {
  Dice dice(1);
  for (double& value : example_.x()) value = dice.OneIn(4000) ? 1 : 0;
  Plan swept = plan_;
  while (NameOf(swept.steps.back()) != "fft/sweep") swept.steps.pop_back();
  ExpectRepaired(rig_, example_, swept);
  EXPECT_TRUE(Output(rig_, example_, plan_) == Output(rig_, example_, swept));
}

INSTANTIATE_TEST_SUITE_P(All, LargeFilter, ::testing::Values("opencl", "gles"),
                         [](const auto& test) { return test.param; });

}  // namespace
}  // namespace convd::testing
