#include "tests/engine/support/transforms.h"

#include <utility>

#include "absl/strings/match.h"

namespace convd::testing {

Spec Square(std::string algorithm, int64_t image, int64_t filter) {
  return {.input = {1, image, image},
          .filter = {1, filter, filter},
          .same = true,
          .algorithm = std::move(algorithm)};
}

Plan Variant(const Rig& rig, const Example& example, std::string_view prefix) {
  for (Plan& plan : rig.Plans(example)) {
    if (absl::StartsWith(plan.variant, prefix)) return std::move(plan);
  }
  ADD_FAILURE() << "no variant " << prefix << " for " << example.spec();
  return rig.Plans(example)[0];
}

std::vector<double> Output(Rig& rig, const Example& example, const Plan& plan) {
  const auto bytes = rig.Run(example, plan);
  EXPECT_TRUE(bytes.ok()) << bytes.status();
  return bytes.ok() ? Decode(*bytes, example.spec().type)
                    : std::vector<double>(example.problem().output_elements());
}

void ExpectClean(Rig& rig, const Example& example, const Plan& plan) {
  EXPECT_TRUE(rig.Passes(example, WithoutRepairs(plan)));
  EXPECT_TRUE(Output(rig, example, plan) ==
              Output(rig, example, WithoutRepairs(plan)))
      << plan.variant << " is repaired needlessly for " << example.spec();
}

void ExpectRepaired(Rig& rig, const Example& example, const Plan& plan) {
  EXPECT_FALSE(rig.Passes(example, WithoutRepairs(plan))) << plan.variant;
  EXPECT_TRUE(rig.Passes(example, plan));
}

}  // namespace convd::testing
