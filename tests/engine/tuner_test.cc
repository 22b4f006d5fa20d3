// The tuner trusts no candidate until it has checked its result.
#include "engine/runtime/tuner.h"

#include <algorithm>

#include "tests/engine/support/rig.h"

namespace convd::testing {
namespace {

class Tuning : public ::testing::Test {
 protected:
  absl::StatusOr<Winner> Tune(const std::vector<Plan>& candidates) {
    return Tuner({example_.model(), 0, example_.problem()}, rig_.info(),
                 rig_.kernels(), rig_.executor(), checker_, absl::OkStatus)
        .Tune(candidates, plans_);
  }

  Plan Right() const {
    return *std::ranges::find_if(plans_, [](const Plan& plan) {
      return plan.algorithm == "direct" && plan.universal;
    });
  }

  // Quicker, since it stops each sum after one step.
  Plan Wrong() const {
    Plan plan = Right();
    plan.variant = "wrong";
    auto& parameters = std::get<Dispatch>(plan.steps[0]).parameters;
    std::ranges::find(parameters, "STEPS", &Parameter::name)->value = 1;
    return plan;
  }

  Rig& rig_ = Rig::For("opencl");
  Checker checker_ = rig_.NewChecker();
  const Example example_{{.in_channels = 32,
                          .out_channels = 8,
                          .input = {1, 40, 40},
                          .filter = {1, 3, 3},
                          .residual = true}};
  const std::vector<Plan> plans_ = rig_.Plans(example_);
};

TEST_F(Tuning, AWrongCandidateNeverWins) {
  const auto winner = Tune({Wrong(), Right()});
  ASSERT_TRUE(winner.ok()) << winner.status();
  EXPECT_EQ(winner->variant, Right().variant);
  EXPECT_TRUE(absl::IsFailedPrecondition(Tune({Wrong()}).status()));
}

}  // namespace
}  // namespace convd::testing
