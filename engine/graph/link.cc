#include <utility>

#include "common/status_macros.h"
#include "engine/graph/lower.h"
#include "engine/plan/verify.h"

namespace convd {

absl::StatusOr<Plan> Link(const Lowered& lowered, std::vector<Plan> layer_plans,
                          const DeviceInfo& device) {
  Plan plan = lowered.operators;
  const std::vector<Step> steps = std::exchange(plan.steps, {});
  size_t next = 0;
  const auto add_steps_before = [&](size_t end) {
    Plan part;
    part.steps.assign(steps.begin() + std::exchange(next, end),
                      steps.begin() + end);
    SliceGrids(part, device);
    plan.steps.insert(plan.steps.end(), part.steps.begin(), part.steps.end());
  };
  for (size_t index = 0; index < layer_plans.size(); ++index) {
    const LayerCall& call = lowered.layers[index];
    add_steps_before(call.before_step);
    layer_plans[index].UseConstantsOf(call.node);
    plan.Splice(layer_plans[index], call.input, call.output, call.residual);
  }
  add_steps_before(steps.size());
  RETURN_IF_ERROR(Verify(plan, device));
  return plan;
}

}  // namespace convd
