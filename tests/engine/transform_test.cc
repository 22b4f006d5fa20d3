// FFT and Winograd on a device: their tiles and their repair.
#include <algorithm>
#include <array>
#include <cmath>
#include <cstdlib>
#include <limits>
#include <string>
#include <vector>

#include "absl/strings/str_cat.h"
#include "engine/runtime/executable.h"
#include "tests/engine/support/transforms.h"

namespace convd::testing {
namespace {

constexpr double kNan = std::numeric_limits<double>::quiet_NaN();
constexpr double kInfinity = std::numeric_limits<double>::infinity();

class Transform : public ::testing::TestWithParam<const char*> {
 protected:
  // A GPU takes every variant. A CPU driver compiles for seconds, so it takes
  // the one named.
  void ExpectRight(Spec spec, std::string_view variant) {
    spec.window_bound = false;  // That needs the repair.
    const Example example(spec);
    std::vector<Plan> plans = {Variant(rig_, example, variant)};
    if (rig_.info().is_gpu) plans = rig_.Plans(example);
    for (const Plan& plan : plans) StartCompiling(plan, rig_.kernels());
    for (const Plan& plan : plans) {
      EXPECT_TRUE(rig_.Passes(example, WithoutRepairs(plan)));
    }
  }

  Rig& rig_ = Rig::For(GetParam());
};

class Geometry : public Transform {};

// Every radix along rows and down columns, and planes that pass local memory.
TEST_P(Geometry, TileSizesWithSeams) {
  constexpr auto kTiles = std::to_array<std::array<int64_t, 2>>({{16, 24},
                                                                 {40, 32},
                                                                 {48, 56},
                                                                 {56, 40},
                                                                 {72, 64},
                                                                 {80, 96},
                                                                 {160, 128},
                                                                 {192, 256}});
  for (const auto [height, width] : kTiles) {
    ExpectRight({.input = {1, height + 3, 2 * width - 7},
                 .filter = {1, height / 4, width / 4},
                 .same = true,
                 .algorithm = "fft"},
                absl::StrCat("tile ", height, "x", width, ", fused"));
  }
}

TEST_P(Geometry, LineSizesWithSeams) {
  for (const int64_t size : {384, 512, 640, 1536, 2048}) {
    ExpectRight({.rank = 1,
                 .input = {1, 1, 5000},
                 .filter = {1, 1, 200},
                 .algorithm = "fft"},
                absl::StrCat("tile ", size, ", fused"));
  }
}

TEST_P(Geometry, Filter513x513) {
  ExpectRight(Square("fft", 40, 513), "tile 768x768");
}

TEST_P(Geometry, WindowsWrapOntoPadding) {
  // 56 + 30 cells would need two tiles of 72.
  Spec spec = Square("fft", 56, 31);
  for (const int64_t image : {56, 57, 58}) {
    spec.input = {1, image, image};
    ExpectRight(spec, "tile 72x72");
  }
}

TEST_P(Geometry, OneDimension) {
  ExpectRight({.rank = 1,
               .batch = 2,
               .in_channels = 2,
               .out_channels = 3,
               .input = {1, 1, 3000},
               .filter = {1, 1, 101},
               .algorithm = "fft"},
              "tile 1024, summed");
}

TEST_P(Geometry, ThreeDimensions) {
  ExpectRight({.rank = 3,
               .groups = 2,
               .input = {13, 20, 23},
               .filter = {3, 6, 6},
               .stride = {2, 1, 1},
               .same = true,
               .algorithm = "fft"},
              "tile 8x16x16");
}

TEST_P(Geometry, FilterLongerThanAnyTile) {
  ExpectRight({.rank = 1,
               .input = {1, 1, 9000},
               .filter = {1, 1, 3001},
               .dilation = {1, 1, 3},
               .same = true,
               .algorithm = "fft"},
              "tile");
}

TEST_P(Geometry, ManyChannels) {
  for (const Data data : {Data::kRandom, Data::kPositive, Data::kFlat}) {
    Spec spec = Square("fft", 20, 5);
    spec.batch = 2;
    spec.groups = 2;
    spec.in_channels = 261;
    spec.out_channels = 9;
    spec.data = data;
    ExpectRight(spec, "tile 16x16, product");
  }
}

TEST_P(Geometry, StrideDilationAndTransposition) {
  Spec spec = Square("fft", 64, 15);
  spec.stride = {1, 2, 2};
  ExpectRight(spec, "tile 32x32, fused");
  spec.filter = {1, 5, 5};
  spec.dilation = {1, 3, 3};
  ExpectRight(spec, "tile 32x32, fused");
  spec.transposed = true;
  ExpectRight(spec, "tile 32x32, fused");
}

TEST_P(Geometry, BoxOnAFlatImage) {
  Spec spec = Square("fft", 150, 63);
  spec.data = Data::kFlat;
  const Example example(spec);
  ExpectClean(rig_, example, Variant(rig_, example, "tile 80x80"));
}

struct Guarded {
  Spec spec;
  std::string_view variant;
};

std::vector<Guarded> GuardedPlans() {
  std::vector<Guarded> all = {
      {Square("fft", 64, 15), "tile 32x32, fused"},
      {Square("winograd", 64, 3), "F(2x2), tile 32x32"},
      {Square("winograd", 64, 3), "F(4x4), tile 32x32"}};
  for (Guarded& guarded : all) {
    guarded.spec.batch = 3;
    if (guarded.spec.algorithm == "winograd") guarded.spec.in_channels = 5;
  }
  return all;
}

// The index in x() of a pixel in channel 0 of the middle sample.
int64_t Pixel(const Spec& spec, int64_t y, int64_t x) {
  return spec.in_channels * Volume(spec.input) + y * spec.input[kWidth] + x;
}

TEST_P(Transform, OrdinaryDataNeedsNoRepair) {
  for (auto [spec, variant] : GuardedPlans()) {
    for (const Data data : {Data::kRandom, Data::kPositive, Data::kFlat}) {
      for (const double magnitude : {1e-20, 1.0, 1e20}) {
        spec.data = data;
        spec.magnitude = magnitude;
        const Example example(spec);
        ExpectClean(rig_, example, Variant(rig_, example, variant));
      }
    }
  }
}

TEST_P(Transform, EdgeFilterOnABrightImage) {
  for (auto [spec, variant] : GuardedPlans()) {
    spec.same = false;
    spec.data = Data::kEdge;
    Example example(spec);
    example.w().back() = 0;  // The others cancel in pairs.
    const Plan plan = Variant(rig_, example, variant);
    EXPECT_TRUE(rig_.Passes(example, plan));
    if (spec.algorithm == "fft") ExpectClean(rig_, example, plan);
  }
}

TEST_P(Transform, NanAndInfinityReachOnlyTheirWindows) {
  for (const auto& [spec, variant] : GuardedPlans()) {
    Example example(spec);
    const Plan plan = Variant(rig_, example, variant);
    const std::vector<double> clean = Output(rig_, example, plan);
    const int64_t sample = std::ssize(clean) / spec.batch;
    for (const double value : {kNan, kInfinity}) {
      example.x()[Pixel(spec, 20, 35)] = value;
      EXPECT_TRUE(rig_.Passes(example, plan));
      const std::vector<double> y = Output(rig_, example, plan);
      EXPECT_EQ(
          std::ranges::count_if(y, [](double v) { return !std::isfinite(v); }),
          Volume(spec.filter));
      EXPECT_TRUE(std::equal(y.begin(), y.begin() + sample, clean.begin()));
      EXPECT_TRUE(std::equal(y.end() - sample, y.end(), clean.end() - sample));
      // The FFT repairs by tiles, and the first holds no such window.
      if (spec.algorithm == "fft") {
        EXPECT_TRUE(std::equal(&y[sample], &y[sample + 16], &clean[sample]));
      }
    }
  }
}

// Under a large filter a NaN needs no repair, so the rest keeps its bits.
TEST_P(Transform, NanUnderALargeFilter) {
  Spec spec = Square("fft", 100, 37);
  spec.groups = 2;
  spec.out_channels = 2;
  spec.input = {1, 70, 170};
  for (const int64_t step : {1, 2}) {
    spec.stride = {1, step, 2 * step - 1};
    spec.dilation[kWidth] = step;
    Example example(spec);
    const Plan plan = rig_.Plans(example)[0];
    const auto set = [&](double value) {
      for (const int64_t cell :
           {0, 170 * 30 + 131, 170 * 31 + 131, 170 * 139}) {
        example.x()[cell] = value;
      }
    };
    set(0);
    const std::vector<double> clean = Output(rig_, example, plan);
    set(kNan);
    EXPECT_TRUE(rig_.Passes(example, plan));
    EXPECT_TRUE(std::ranges::equal(
        Output(rig_, example, plan), clean,
        [](double y, double same) { return std::isnan(y) || y == same; }));
    set(kInfinity);
    EXPECT_TRUE(rig_.Passes(example, plan));
  }
}

TEST_P(Transform, FiniteResultsStayFinite) {
  for (auto [spec, variant] : GuardedPlans()) {
    spec.data = Data::kFlat;
    spec.bias = false;
    Example example(spec);
    std::ranges::fill(example.x(), std::ldexp(1.5, 127));
    ExpectRepaired(rig_, example, Variant(rig_, example, variant));
  }
}

TEST_P(Transform, HotPixelThatAStrideSkips) {
  Spec spec = Square("fft", 64, 8);
  spec.batch = 3;
  spec.same = false;
  spec.stride = {1, 2, 2};
  spec.dilation = {1, 2, 2};
  Example example(spec);
  example.x()[Pixel(spec, 31, 31)] = 1e10F;
  ExpectRepaired(rig_, example, Variant(rig_, example, "tile 32x32, fused"));
}

// At any brightness, whether or not it is worth a repair.
TEST_P(Transform, HotPixelUnderFaintWeights) {
  for (auto [spec, variant] : GuardedPlans()) {
    spec.same = false;
    Example example(spec);
    // All that the pixel at (1, 1) meets.
    for (const int64_t row : {int64_t{0}, spec.filter[kWidth]}) {
      example.w()[row] = example.w()[row + 1] = 1e-12F;
    }
    const Plan plan = Variant(rig_, example, variant);
    for (int exponent = 4; exponent < 32; exponent += 2) {
      example.x()[Pixel(spec, 1, 1)] = std::ldexp(1.2345F, exponent);
      EXPECT_TRUE(rig_.Passes(example, plan)) << "at 2^" << exponent;
    }
    ExpectRepaired(rig_, example, plan);
  }
}

TEST_P(Geometry, LargeImageInBoundedMemory) {
  const Example example(Square("fft", 2048, 33));
  const Plan plan = Variant(rig_, example, "tile 80x80");
  EXPECT_LT(MemoryBytes(plan), 10 * example.input_desc().bytes());
  EXPECT_TRUE(rig_.Passes(example, plan));
}

// The kernels have one source, so of the CPU drivers the one that compiles
// faster will do for geometry.
std::vector<const char*> GeometryBackends() {
  if (std::getenv("CONVD_TEST_GPU") == nullptr) return {"gles"};
  return {"opencl", "gles"};
}

INSTANTIATE_TEST_SUITE_P(All, Transform, ::testing::Values("opencl", "gles"),
                         [](const auto& test) { return test.param; });
INSTANTIATE_TEST_SUITE_P(All, Geometry, ::testing::ValuesIn(GeometryBackends()),
                         [](const auto& test) { return test.param; });

}  // namespace
}  // namespace convd::testing
