// Every algorithm x backend x type x layout on seeded awkward shapes, against
// the accuracy contract. Every spec must be accepted. A GPU runs every variant;
// a CPU driver, which compiles for seconds, runs one for each family.
#include <algorithm>
#include <set>
#include <tuple>

#include "absl/strings/str_cat.h"
#include "engine/check/known_layer.h"
#include "tests/engine/support/random_spec.h"
#include "tests/engine/support/rig.h"

namespace convd::testing {
namespace {

constexpr uint64_t kMembers = 8;
constexpr uint64_t kPlannedFamilies = 40;

struct Cell {
  std::string backend;
  Family family;  // Its seed is that of the cell's first family.
};

std::vector<Cell> AllCells() {
  std::vector<Cell> cells;
  uint64_t seed = 0;
  for (const Support& support : AllSupport()) {
    for (const char* backend : {"opencl", "gles"}) {
      for (const DataType type : {DataType::kFloat32, DataType::kFloat16,
                                  DataType::kInt8, DataType::kUint8}) {
        if (IsQuantized(type) && !support.quantized) continue;
        for (const Layout layout : {Layout::kNchw, Layout::kNhwc}) {
          cells.push_back({backend, {support, type, layout, seed += 100}});
        }
      }
    }
  }
  for (const Support& support : AllSupport()) {
    for (const auto& [backend, type] : {std::pair{"opencl", DataType::kFloat16},
                                        {"opencl", DataType::kInt8},
                                        {"gles", DataType::kFloat32}}) {
      if (IsQuantized(type) && support.algorithm != "gemm") continue;
      cells.push_back({backend, {support, type, Layout::kNhwc, seed += 100}});
      cells.back().family.embedded = true;
    }
  }
  return cells;
}

// The server's own checks must drop no plan that keeps the contract.
void ExpectNoFalseAlarm(Rig& rig, const Example& example,
                        const std::vector<Plan>& plans, const Plan& chosen) {
  SCOPED_TRACE(example.spec());
  Checker checker = rig.NewChecker();
  for (const Plan& plan : plans) {
    EXPECT_EQ(checker.Check(example.problem(), plan, false), absl::OkStatus());
    EXPECT_TRUE(checker.IsChecked(plan));
  }
  EXPECT_EQ(
      checker.CheckAtFullSize(example.problem(), chosen, rig.info().is_gpu),
      absl::OkStatus());
}

void CheckFamily(Rig& rig, const Family& family) {
  for (uint64_t member = 0; member < kMembers; ++member) {
    const Example example(RandomSpec(family, member));
    std::vector<Plan> plans = rig.Plans(example);
    if (member == 0) {
      Plan chosen = plans[family.seed / 100 % plans.size()];
      if (!rig.info().is_gpu) plans = {chosen};
      for (const Plan& plan : plans) StartCompiling(plan, rig.kernels());
      ExpectNoFalseAlarm(rig, example, plans, chosen);
      if (rig.info().is_gpu) plans.emplace_back(chosen).Specialize();
    } else {
      // Preparations have few forms, so they may compile.
      std::erase_if(plans, [&](Plan plan) {
        plan.preparations.clear();
        return !rig.HasRunKernelsOf(plan);
      });
    }
    for (const Plan& plan : plans) ASSERT_TRUE(rig.Passes(example, plan));
  }
}

using Conformance = ::testing::TestWithParam<Cell>;

TEST_P(Conformance, KeepsTheContract) {
  Rig& rig = Rig::For(GetParam().backend);
  Family family = GetParam().family;
  for (int i = 0; i < (rig.info().is_gpu ? 3 : 1); ++i, ++family.seed) {
    CheckFamily(rig, family);
  }
}

TEST_P(Conformance, AcceptsAllThatItsSupportCovers) {
  const Rig& rig = Rig::For(GetParam().backend);
  Family family = GetParam().family;
  for (uint64_t i = 0; i < kPlannedFamilies; ++i, ++family.seed) {
    for (const Plan& plan : rig.Plans(Example(RandomSpec(family, 0)))) {
      ASSERT_EQ(plan.algorithm, family.support.algorithm);
    }
  }
}

INSTANTIATE_TEST_SUITE_P(
    All, Conformance, ::testing::ValuesIn(AllCells()), [](const auto& test) {
      const Family& family = test.param.family;
      return absl::StrCat(family.support.algorithm, "_", test.param.backend,
                          "_", Name(family.type),
                          family.layout == Layout::kNchw ? "_nchw" : "_nhwc",
                          family.embedded ? "_embedded" : "");
    });

// Tensor cores pad with the zero point's low byte, which is wrong for any
// other.
TEST(KnownProblems, HaveAZeroPointThatTheirTypeHolds) {
  Problem problem{.type = DataType::kInt8,
                  .quantization = Quantization{.input_zero_point = 128}};
  EXPECT_EQ(WithPlainParameters(problem).quantization->input_zero_point, 127);
  problem.type = DataType::kUint8;
  EXPECT_EQ(WithPlainParameters(problem).quantization->input_zero_point, 128);
}

TEST(Support, CoversEveryAlgorithm) {
  std::set<std::string_view> listed;
  std::set<std::string_view> tested;
  for (const Algorithm& algorithm : AllAlgorithms()) {
    if (algorithm.takes(Problem())) listed.insert(algorithm.name);
  }
  for (const Support& support : AllSupport()) tested.insert(support.algorithm);
  EXPECT_EQ(listed, tested);
}

TEST(Reference, RejectsASmallError) {
  const Example example(
      {.in_channels = 3, .out_channels = 4, .input = {1, 9, 9}});
  Rig& rig = Rig::For("opencl");
  const auto output = rig.Run(example, rig.Plans(example)[0]);
  ASSERT_TRUE(output.ok()) << output.status();
  ASSERT_TRUE(example.Accepts(*output));
  std::vector<double> values = Decode(*output, DataType::kFloat32);
  values[7] += 1e-3;
  EXPECT_FALSE(example.Accepts(Encode(values, DataType::kFloat32)));
}

}  // namespace
}  // namespace convd::testing
