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
  bool joined = false;  // Its steps run in a megakernel.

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
  // The tuning table has under this key whether megakernels won. It is empty if
  // they are not worth a try.
  std::string verdict_key;
  bool awaits_verdict = false;  // The table does not say yet.

  absl::StatusOr<Plan> Linked(const DeviceInfo& device) const;
  // These two are as Checker's, for every region.
  bool IsChecked(const Checker& checker) const;
  absl::Status Check(Checker& checker) const;
  bool tuned() const;
  // For each step of the linked plan: whether its region is joined.
  std::vector<bool> JoinedSteps() const;
  // Whether Goal::kJoinedLightly would join fewer.
  bool JoinsHeavySteps() const;
  // The sum of the times that the regions took by themselves.
  double measured_us() const;
};

enum class Goal : uint8_t {
  kBest,
  // Swaps each plan that would wait for the compiler for one that would not,
  // where that answers sooner.
  kFirstAnswer,
  kExplain,   // The best, with a report of the candidates that lost.
  kSeparate,  // The best without megakernels.
  kJoined,    // With megakernels, whether or not they have won.
  // The same, but steps that need many registers keep their launches.
  kJoinedLightly,
};

struct GraphRun {
  const Graph& graph;
  std::span<const TensorDesc> inputs;
  // The next request will have other sizes. So nothing is computed once for
  // them, and no operator is compiled for them.
  bool sized_by_data = false;
};

// What the tuning table has under Choice::verdict_key, as the algorithm.
inline constexpr std::string_view kMegakernelsWon = "megakernels";
inline constexpr std::string_view kLightMegakernelsWon = "light megakernels";
inline constexpr std::string_view kLaunchesWon = "launches";

// The key of the plan that is fastest for a region as a part of a megakernel.
std::string JoinedKey(const RegionChoice& region);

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
