// Chooses the plan of a whole graph, from the planner's rankings, the tuning
// results and the kernels at hand. Thread-safe.
#ifndef CONVD_ENGINE_RUNTIME_CHOOSER_H_
#define CONVD_ENGINE_RUNTIME_CHOOSER_H_

#include <optional>
#include <span>
#include <string>
#include <vector>

#include "engine/graph/lower.h"
#include "engine/planner/planner.h"
#include "engine/runtime/checker.h"
#include "engine/runtime/engine.h"
#include "engine/runtime/tuning_table.h"

namespace convd {

struct LayerChoice {
  std::string tuning_key;
  Plan plan;                 // The tuned winner, or else the planner's first.
  bool specialized = false;  // It runs compiled for this one shape.
  std::optional<double> measured_us;  // Set if it is a tuned winner.

  NodeReport report;  // Only for Goal::kExplain.

  Plan AsItRuns() const;
};

struct Choice {
  Lowered lowered;
  std::vector<LayerChoice> layers;  // For each of lowered.layers.
  // The operators' kernels are for these shapes alone. Tuning asks for that.
  bool specialized = false;
  bool interim = false;  // A plan was taken because it needed no compile.
  int64_t blocklist_version = 0;  // From before it was chosen.

  // These three pass over a specialized operator kernel that was dropped, and
  // take the generic one.
  absl::StatusOr<Plan> Linked(const DeviceInfo& device,
                              const Blocklist& blocklist) const;
  bool IsChecked(Checker& checker) const;
  absl::Status Check(Checker& checker) const;  // As Checker's methods do.

  bool tuned() const;
};

enum class Goal : uint8_t {
  kBest,
  // Swaps each plan that would wait for the compiler for one that would not,
  // where that answers sooner.
  kFirstAnswer,
  kExplain,  // The best, with a report of the candidates that lost.
};

// A choice keeps only the chosen plans: a layer's others take a megabyte.
absl::StatusOr<Choice> Choose(const Graph& graph,
                              std::span<const TensorDesc> inputs, Goal goal,
                              const Planner& planner, TuningTable& table,
                              Checker& checker);

// A plan whose kernels and prepared weights serve every input shape, with those
// kernels checked. It is there to be prepared, not to be run. ABORTED if a
// check dropped a plan.
absl::StatusOr<Plan> WarmingPlan(const Graph& graph, const Planner& planner,
                                 KernelCache& kernels, Checker& checker);

// `choice` was made for Goal::kExplain.
absl::StatusOr<Explanation> ExplainChoice(const Graph& graph,
                                          const Choice& choice,
                                          const DeviceInfo& device,
                                          const Blocklist& blocklist);

}  // namespace convd

#endif  // CONVD_ENGINE_RUNTIME_CHOOSER_H_
