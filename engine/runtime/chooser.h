// Chooses the plan of a whole graph, region by region, from the planner's
// rankings, the tuning results and the kernels at hand. Thread-safe.
#ifndef CONVD_ENGINE_RUNTIME_CHOOSER_H_
#define CONVD_ENGINE_RUNTIME_CHOOSER_H_

#include <optional>
#include <span>
#include <string>
#include <vector>

#include "engine/planner/planner.h"
#include "engine/regions/cover.h"
#include "engine/runtime/checker.h"
#include "engine/runtime/engine.h"
#include "engine/runtime/kernel_cache.h"
#include "engine/runtime/tuning_table.h"

namespace convd {

struct RegionChoice {
  std::string tuning_key;
  Plan plan;                 // The tuned winner, or else the planner's first.
  bool specialized = false;  // It runs compiled for this one shape.
  std::optional<double> measured_us;        // Set if it is a tuned winner.
  std::vector<CandidateReport> candidates;  // Only for Goal::kExplain.
  bool can_be_tuned = true;

  Plan AsItRuns() const;
  bool IsChecked(const Checker& checker) const;
  bool awaits_tuning() const { return can_be_tuned && !measured_us; }
};

// It refers to its graph.
struct Choice {
  Covering covering;
  std::vector<RegionChoice> regions;  // For each of covering.regions.
  bool interim = false;  // A plan was taken because it needed no compile.
  int64_t blocklist_version = 0;  // From before it was chosen.

  absl::StatusOr<Plan> Linked(const DeviceInfo& device) const;
  // These two are as Checker's, for every region.
  bool IsChecked(const Checker& checker) const;
  absl::Status Check(Checker& checker) const;
  bool tuned() const;
};

enum class Goal : uint8_t {
  kBest,
  // Swaps each plan that would wait for the compiler for one that would not,
  // where that answers sooner.
  kFirstAnswer,
  kExplain,  // The best, with a report of the candidates that lost.
};

struct GraphRun {
  const Graph& graph;
  std::span<const TensorDesc> inputs;
  // The next request will have other sizes. So nothing is computed once for
  // them, and no operator is compiled for them.
  bool sized_by_data = false;
};

// A choice keeps only the chosen plans: a layer's others take a megabyte.
absl::StatusOr<Choice> Choose(const GraphRun& run, Goal goal,
                              const Planner& planner, TuningTable& table,
                              Checker& checker);

// A plan whose kernels and prepared weights serve every input shape, with those
// kernels checked. It is there to be prepared, not to be run. ABORTED if a
// check dropped a plan.
absl::StatusOr<Plan> WarmingPlan(const Graph& graph, const Planner& planner,
                                 KernelCache& kernels, Checker& checker);

}  // namespace convd

#endif  // CONVD_ENGINE_RUNTIME_CHOOSER_H_
