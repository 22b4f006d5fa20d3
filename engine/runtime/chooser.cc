#include "engine/runtime/chooser.h"

#include <algorithm>
#include <utility>

#include "absl/strings/str_cat.h"
#include "common/sha256.h"
#include "common/status_macros.h"
#include "engine/plan/verify.h"
#include "engine/planner/partition.h"
#include "engine/runtime/executable.h"
#include "engine/runtime/explain.h"

namespace convd {
namespace {

constexpr double kCompileUs = 500'000;

// Equal for regions that may share a tuned winner.
std::string TuningKey(const Region& region, const Ranking& ranking) {
  if (const Problem* layer = region.workload.layer()) {
    return absl::StrCat(ToString(*layer), " ", region.algorithm);
  }
  // A plan's text has every size and mode of its problem.
  const Plan& plan = ranking.plans[0];
  return absl::StrCat(plan.algorithm, " ",
                      Sha256Hex(ToString(plan)).substr(0, 32));
}

// Takes the tuned winner, unless it is stale: no longer among the candidates.
void PreferWinner(RegionChoice& choice, Ranking& ranking, TuningTable& table,
                  const Blocklist& blocklist) {
  const std::optional<Winner> winner = table.Find(choice.tuning_key);
  if (!winner) return;
  for (const Plan& plan : ranking.Eligible()) {
    if (plan.algorithm != winner->algorithm || plan.variant != winner->variant)
      continue;
    choice.plan = plan;
    choice.specialized = winner->specialized;
    if (const auto reason = blocklist.ReasonFor(choice.AsItRuns())) {
      choice.specialized = false;
      ranking.dropped.try_emplace(plan.algorithm,
                                  plan.variant + ", specialized", *reason);
    }
    choice.measured_us = winner->device_us;
    return;
  }
}

// Returns whether it swapped the plan for one that needs no compile.
bool PreferChecked(RegionChoice& choice, const Ranking& ranking,
                   const Checker& checker) {
  if (choice.IsChecked(checker)) return false;
  const double limit_us = choice.plan.estimated_us() + kCompileUs;
  for (const Plan& plan : ranking.Eligible()) {
    if (plan.estimated_us() > limit_us) break;
    if (checker.IsChecked(plan)) {
      choice = {.tuning_key = std::move(choice.tuning_key),
                .plan = plan,
                .can_be_tuned = choice.can_be_tuned};
      return true;
    }
  }
  return false;
}

absl::StatusOr<Ranking> Rank(const Graph& graph, const Region& region,
                             const Planner& planner, Blocklist& blocklist) {
  absl::StatusOr<Ranking> ranking =
      planner.Rank(region.workload, region.algorithm);
  if (absl::IsFailedPrecondition(ranking.status()) &&
      region.algorithm.empty()) {
    blocklist.ForgetBuildsAndLaunches();
  }
  RETURN_IF_ERROR(InNode(graph, *region.nodes.back(), ranking.status()));
  return ranking;
}

}  // namespace

Plan RegionChoice::AsItRuns() const {
  Plan result = plan;
  if (specialized) result.Specialize();
  return result;
}

bool RegionChoice::IsChecked(const Checker& checker) const {
  return specialized ? checker.IsChecked(AsItRuns()) : checker.IsChecked(plan);
}

absl::StatusOr<Plan> Choice::Linked(const DeviceInfo& device) const {
  std::vector<Plan> plans;
  plans.reserve(regions.size());
  for (const RegionChoice& region : regions) plans.push_back(region.AsItRuns());
  return Link(covering, std::move(plans), device);
}

bool Choice::IsChecked(const Checker& checker) const {
  return std::ranges::all_of(regions, [&](const RegionChoice& region) {
    return region.IsChecked(checker);
  });
}

absl::Status Choice::Check(Checker& checker) const {
  for (size_t index = 0; index < regions.size(); ++index) {
    RETURN_IF_ERROR(checker.Check(covering.regions[index].workload,
                                  regions[index].plan,
                                  regions[index].specialized));
  }
  return absl::OkStatus();
}

bool Choice::tuned() const {
  return std::ranges::none_of(regions, &RegionChoice::awaits_tuning);
}

absl::StatusOr<Choice> Choose(const GraphRun& run, Goal goal,
                              const Planner& planner, TuningTable& table,
                              Checker& checker) {
  Blocklist& blocklist = checker.blocklist();
  Choice choice{.blocklist_version = blocklist.version()};
  ASSIGN_OR_RETURN(choice.covering, Cover(run.graph, run.inputs));
  if (run.sized_by_data) choice.covering.precomputed = {};
  for (const Region& region : choice.covering.regions) {
    ASSIGN_OR_RETURN(Ranking ranking,
                     Rank(run.graph, region, planner, blocklist));
    RegionChoice& chosen =
        choice.regions.emplace_back(RegionChoice{.plan = ranking.plans[0]});
    // The tuner's own kernels cannot bind a tensor that has to be cut.
    chosen.can_be_tuned =
        LargestBuffer(region.workload) <= MaxBindingBytes(planner.device()) &&
        (!run.sized_by_data || region.workload.layer() != nullptr);
    if (chosen.can_be_tuned) {
      chosen.tuning_key = TuningKey(region, ranking);
      PreferWinner(chosen, ranking, table, blocklist);
    }
    if (goal == Goal::kExplain)
      chosen.candidates = ReportCandidates(chosen, ranking);
    if (goal == Goal::kFirstAnswer && PreferChecked(chosen, ranking, checker)) {
      choice.interim = true;
    }
  }
  return choice;
}

absl::StatusOr<Plan> WarmingPlan(const Graph& graph, const Planner& planner,
                                 KernelCache& kernels, Checker& checker) {
  const Covering covering = CoverForAnyShape(graph);
  Plan all = covering.values;
  std::vector<std::pair<Workload, Plan>> chosen;
  for (const Region& region : covering.regions) {
    const auto ranking = Rank(graph, region, planner, checker.blocklist());
    // The shape was a guess, so its size is no fault of the model.
    if (absl::IsResourceExhausted(ranking.status())) continue;
    RETURN_IF_ERROR(ranking.status());
    const auto eligible = ranking->Eligible();
    const auto universal = std::ranges::find_if(eligible, &Plan::universal);
    if (universal == eligible.end()) continue;
    Plan& plan = chosen.emplace_back(region.workload, *universal).second;
    plan.UseConstantsOf(region.nodes[0]->id);
    const BufferId input = all.Add(plan.buffers[kInputBuffer]);
    all.Splice(plan, input, all.Add(plan.buffers[kOutputBuffer]));
  }
  StartCompiling(all, kernels);
  for (const auto& [workload, plan] : chosen) {
    const absl::Status status = checker.Check(workload, plan, false);
    // The first request then checks it, at a shape that may need less memory.
    if (!absl::IsResourceExhausted(status)) RETURN_IF_ERROR(status);
  }
  return all;
}

}  // namespace convd
