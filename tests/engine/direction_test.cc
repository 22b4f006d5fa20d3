// Steps that go through their work groups backwards.
#include "engine/plan/direction.h"

#include "gmock/gmock.h"
#include "tests/engine/support/rig.h"

namespace convd::testing {
namespace {

// Step i reads buffer i, of bytes[i], and writes the next.
std::vector<bool> DirectionsOfChain(const std::vector<int64_t>& bytes) {
  Program program;
  for (const int64_t size : bytes) program.AddScratch(size);
  for (int step = 0; step + 1 < std::ssize(bytes); ++step) {
    program.steps.emplace_back(
        Dispatch().Read("src", step).Write("dst", step + 1));
  }
  AlternateDirections(program);
  std::vector<bool> backwards;
  backwards.reserve(program.steps.size());
  for (const Step& step : program.steps)
    backwards.push_back(std::get<Dispatch>(step).backwards);
  return backwards;
}

TEST(Directions, AlternateOverLargeTensorsOnly) {
  constexpr int64_t kLarge = 64 << 20;
  EXPECT_THAT(
      DirectionsOfChain({kLarge, kLarge, kLarge, kLarge, 1024, kLarge, 16}),
      ::testing::ElementsAre(false, true, false, true, false, true));
  EXPECT_THAT(DirectionsOfChain({1024, 1024, 1024}), ::testing::Each(false));
}

TEST(Backwards, GivesTheSameBits) {
  Rig& rig = Rig::For("opencl");
  const Example example({.batch = 3,
                         .in_channels = 64,
                         .out_channels = 64,
                         .input = {1, 21, 19},
                         .filter = {1, 3, 3},
                         .layout = Layout::kNhwc,
                         .type = DataType::kFloat16,
                         .algorithm = "gemm"});
  std::vector<Plan> plans = rig.Plans(example);
  if (!rig.info().is_gpu) plans.resize(1);
  for (Plan& plan : plans) {
    const auto expected = rig.Run(example, plan);
    ASSERT_TRUE(expected.ok()) << expected.status();
    ASSERT_TRUE(example.Accepts(*expected));
    for (Step& step : plan.steps) std::get<Dispatch>(step).backwards = true;
    EXPECT_TRUE(rig.Run(example, plan) == expected) << plan.variant;
  }
}

}  // namespace
}  // namespace convd::testing
