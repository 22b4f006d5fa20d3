// Runs the portable kernels in Oclgrind, which logs accesses out of bounds,
// races and divergent barriers. It interprets, so the layers are tiny.
#include <algorithm>
#include <cstdlib>
#include <limits>
#include <string>

#include "gmock/gmock.h"
#include "tests/engine/support/random_spec.h"
#include "tests/engine/support/rig.h"

namespace convd::testing {
namespace {

using ::testing::HasSubstr;

class Oclgrind : public ::testing::Test {
 protected:
  // NOLINTBEGIN(concurrency-mt-unsafe): no other thread runs yet.
  static void SetUpTestSuite() {
    setenv("OCL_ICD_VENDORS", "/usr/lib/oclgrind/liboclgrind-rt-icd.so", 1);
    setenv("OCLGRIND_DATA_RACES", "1", 1);
    setenv("OCLGRIND_NUM_THREADS", "1", 1);
    // It cannot interpret what LLVM makes of this in an inlined function.
    setenv("OCLGRIND_BUILD_OPTIONS", "-Drestrict=", 1);
  }
  // NOLINTEND(concurrency-mt-unsafe)

  void SetUp() override {
    ASSERT_THAT(rig_.info().name, HasSubstr("Oclgrind"));
  }

  struct Outcome {
    ::testing::AssertionResult right;
    std::string findings;
  };

  // One kernel at a time, since Oclgrind's compiler is not thread-safe.
  void CompileInTurn(const Plan& plan) {
    const auto compile = [&](const Program& program) {
      for (const Step& step : program.steps) {
        if (const auto* dispatch = std::get_if<Dispatch>(&step)) {
          rig_.kernels().Get(*dispatch).wait();
        }
      }
    };
    compile(plan);
    std::ranges::for_each(plan.preparations, compile);
  }

  Outcome Interpret(const Example& example, const Plan& plan) {
    CompileInTurn(plan);
    ::testing::internal::CaptureStderr();
    const ::testing::AssertionResult right = rig_.Passes(example, plan);
    return {right, ::testing::internal::GetCapturedStderr().substr(0, 2000)};
  }

  void ExpectClean(const Example& example, const Plan& plan) {
    const Outcome outcome = Interpret(example, plan);
    EXPECT_TRUE(outcome.right);
    EXPECT_EQ(outcome.findings, "")
        << plan.variant << " for " << example.spec();
  }

  Rig& rig_ = Rig::For("opencl");
};

TEST_F(Oclgrind, EveryAlgorithmTypeAndLayout) {
  uint64_t seed = 0;
  for (const Support& support : AllSupport()) {
    for (const DataType type : {DataType::kFloat32, DataType::kFloat16,
                                DataType::kInt8, DataType::kUint8}) {
      if (IsQuantized(type) && !support.quantized) continue;
      for (const Layout layout : {Layout::kNchw, Layout::kNhwc}) {
        Spec spec = RandomSpec({support, type, layout, ++seed, 1}, 0);
        spec.batch = std::min<int64_t>(spec.batch, 2);
        spec.groups = std::min<int64_t>(spec.groups, 2);
        spec.in_channels = (spec.in_channels - 1) % 4 + 1;
        spec.out_channels = (spec.out_channels - 1) % 4 + 1;
        const Example example(spec);
        ExpectClean(example, rig_.Plans(example)[0]);
      }
    }
  }
}

TEST_F(Oclgrind, SplitSumsAndEveryGemmTile) {
  const Example example({.in_channels = 7,
                         .out_channels = 5,
                         .input = {1, 4, 5},
                         .filter = {1, 3, 3},
                         .algorithm = "gemm"});
  for (const Plan& plan : rig_.Plans(example)) ExpectClean(example, plan);
}

TEST_F(Oclgrind, FftProductsAndRepairs) {
  Example product({.in_channels = 9,
                   .out_channels = 9,
                   .input = {1, 5, 6},
                   .filter = {1, 3, 3},
                   .algorithm = "fft"});
  Example large(
      {.input = {1, 37, 38}, .filter = {1, 35, 35}, .algorithm = "fft"});
  for (Example* example : {&product, &large}) {
    example->x()[1] = std::numeric_limits<double>::quiet_NaN();
    ExpectClean(*example, rig_.Plans(*example)[0]);
  }
}

TEST_F(Oclgrind, EveryOperatorKernel) {
  Checker checker = rig_.NewChecker();
  for (const Algorithm& algorithm : AllAlgorithms()) {
    if (algorithm.example == nullptr) continue;
    const Workload example = algorithm.example();
    const Ranking ranking = Planner(AllAlgorithms(), rig_.info())
                                .Rank(example, std::string(algorithm.name))
                                .value();
    for (const Plan& plan : ranking.plans) {
      CompileInTurn(plan);
      ::testing::internal::CaptureStderr();
      const absl::Status status = checker.Check(example, plan, false);
      EXPECT_EQ(::testing::internal::GetCapturedStderr().substr(0, 2000), "")
          << algorithm.name << " (" << plan.variant << ")";
      EXPECT_EQ(status, absl::OkStatus());
    }
  }
}

TEST_F(Oclgrind, FindsAReadOutOfBounds) {
  const Example example({.input = {1, 8, 8}, .algorithm = "direct"});
  Plan plan = rig_.Plans(example)[0];
  auto& parameters = std::get<Dispatch>(plan.steps[0]).parameters;
  std::ranges::find(parameters, "IN_W", &Parameter::name)->value = 64;
  EXPECT_THAT(Interpret(example, plan).findings, HasSubstr("Invalid read"));
}

}  // namespace
}  // namespace convd::testing
