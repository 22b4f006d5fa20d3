// The host side of shaders/lib/: the parameters and bindings that the shared
// loader and epilogue need, and split reductions.
#ifndef CONVD_ENGINE_ALGORITHMS_PARTS_LAYER_KERNEL_H_
#define CONVD_ENGINE_ALGORITHMS_PARTS_LAYER_KERNEL_H_

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "common/problem.h"
#include "engine/algorithms/parts/cost.h"
#include "engine/algorithms/parts/guard.h"
#include "engine/algorithms/parts/weights.h"
#include "engine/device/device_info.h"
#include "engine/plan/plan.h"

namespace convd {

// A plan with the problem's inputs and output, and no steps yet.
Plan StartPlan(const Problem& problem, const DeviceInfo& device,
               std::string variant);

// TYPE, CHANNELS_LAST and the output's sizes. AddInput and AddEpilogue need it.
Dispatch StartKernel(const Problem& problem, int group_size, int64_t groups);

// Whether runs of `channels` can be moved four at a time.
bool AlignedQuads(const Problem& problem, int64_t channels);

// Adds lib/input.h, which reads `source`, in quads if they are aligned.
void AddInput(Dispatch& dispatch, const Problem& problem, bool quads,
              BufferId source = kInputBuffer);

struct Epilogue {
  PreparedWeights weights;
  std::optional<Guard> guard;        // Set if the kernel only repairs.
  std::optional<BufferId> partials;  // Written in place of the output.
};

// Adds lib/activation.h, lib/sum.h and lib/epilogue.h, and binds `weights` and
// `dst`, which is kOutputBuffer.
void AddEpilogue(Dispatch& dispatch, const Problem& problem,
                 const Epilogue& epilogue);

// A reduction of `steps` steps, shared out among `splits` work groups.
struct Split {
  int64_t steps = 1;
  int64_t splits = 1;

  int64_t steps_each() const { return CeilDiv(steps, splits); }
};

// Loop iterations of a work item: `fixed`, and `per_step` for each step.
struct LoopCount {
  int64_t fixed = 0;
  int64_t per_step = 1;
};

// The fewest splits that the device's loop cap allows, then larger counts that
// help to fill it, when one split has `items` work items.
std::vector<Split> SplitChoices(int64_t steps, int64_t items, LoopCount loops,
                                const DeviceInfo& device);

// A kernel that sums over `split` and calls Finish.
struct Reduction {
  Dispatch dispatch;  // Its grid is that of all splits; files exclude its own.
  std::vector<std::string_view> files;
  Split split;
  LoopCount loops;
  Work work;
};

// Completes the kernel with STEPS, SPLIT_STEPS, SPLITS and the epilogue, and
// appends it to `plan`, followed by lib/reduce.kernel if it is split.
void AddReduction(Plan& plan, const Problem& problem, const DeviceInfo& device,
                  Reduction reduction, Epilogue epilogue);

// Adds the parameters that lib/activation.h reads.
void AddActivationParameters(Dispatch& dispatch, const Activation& activation);

}  // namespace convd

#endif  // CONVD_ENGINE_ALGORITHMS_PARTS_LAYER_KERNEL_H_
