#include "engine/runtime/chooser.h"

#include <algorithm>
#include <utility>

#include "absl/strings/str_cat.h"
#include "common/sha256.h"
#include "common/status_macros.h"
#include "engine/megakernel/megakernel.h"
#include "engine/plan/verify.h"
#include "engine/planner/partition.h"
#include "engine/runtime/executable.h"
#include "engine/runtime/explain.h"

namespace convd {
namespace {

constexpr double kCompileUs = 500'000;
// Megakernels are tried on a plan that spends this share of its time on
// launches.
constexpr double kLeastLaunchShare = 0.1;
// The check of megakernels has copies of a plan's tensors on the host.
constexpr int64_t kMostJoinedTensorBytes = 128 << 20;
// About what it costs to end a megakernel, and to start the next.
constexpr double kBreakUs = 1;

// Whether it comes near to a megakernel's limit of registers.
bool IsHeavy(const Plan& plan) {
  constexpr int kMostLightRegisters = 96;
  return std::ranges::any_of(DispatchesOf(plan), [](const Dispatch* dispatch) {
    return dispatch->registers > kMostLightRegisters;
  });
}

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
bool PreferWinner(RegionChoice& choice, Ranking& ranking,
                  const std::optional<Winner>& winner,
                  const Blocklist& blocklist) {
  if (!winner) return false;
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
    return true;
  }
  return false;
}

void PreferJoined(RegionChoice& choice, Ranking& ranking, bool lightly,
                  TuningTable& table, const Blocklist& blocklist) {
  const std::optional<Winner> winner = table.Find(JoinedKey(choice));
  RegionChoice joined = choice;
  joined.joined = winner && choice.measured_us &&
                  winner->device_us < *choice.measured_us + kBreakUs &&
                  PreferWinner(joined, ranking, winner, blocklist);
  if (joined.joined && !(lightly && IsHeavy(joined.plan)))
    choice = std::move(joined);
}

// Empty unless all regions are tuned, and megakernels might gain.
std::string VerdictKey(const Choice& choice, const DeviceInfo& device) {
  const Plan& values = choice.covering.values;
  if (!CanJoin({}, device) || !choice.tuned() ||
      values.BytesOf(Role::kInput) + values.BytesOf(Role::kOutput) >
          kMostJoinedTensorBytes) {
    return "";
  }
  std::string keys;
  double us = 0;
  double steps = 0;
  for (size_t index = 0; index < choice.regions.size(); ++index) {
    if (choice.covering.precomputed.regions.contains(index)) continue;
    const RegionChoice& region = choice.regions[index];
    if (!region.can_be_tuned) return "";
    absl::StrAppend(&keys, region.tuning_key, "\n");
    us += region.plan.estimated_us();
    steps += static_cast<double>(region.plan.steps.size());
  }
  if (steps < 2 || steps * device.speed.launch_us < kLeastLaunchShare * us)
    return "";
  return absl::StrCat("graph ", Sha256Hex(keys));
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

std::vector<bool> Choice::JoinedSteps() const {
  std::vector<bool> joined;
  for (size_t index = 0; index < regions.size(); ++index) {
    if (covering.precomputed.regions.contains(index)) continue;
    joined.insert(joined.end(), regions[index].plan.steps.size(),
                  regions[index].joined);
  }
  return joined;
}

bool Choice::JoinsHeavySteps() const {
  return std::ranges::any_of(regions, [](const RegionChoice& region) {
    return region.joined && IsHeavy(region.plan);
  });
}

double Choice::measured_us() const {
  double us = 0;
  for (size_t index = 0; index < regions.size(); ++index) {
    if (!covering.precomputed.regions.contains(index))
      us += regions[index].measured_us.value_or(0);
  }
  return us;
}

std::string JoinedKey(const RegionChoice& region) {
  return region.tuning_key + " joined";
}

namespace {

// `verdict` is kLaunchesWon, kMegakernelsWon or kLightMegakernelsWon.
absl::StatusOr<Choice> ChooseRegions(const GraphRun& run, Goal goal,
                                     std::string_view verdict,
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
      PreferWinner(chosen, ranking, table.Find(chosen.tuning_key), blocklist);
      if (verdict != kLaunchesWon) {
        PreferJoined(chosen, ranking, verdict == kLightMegakernelsWon, table,
                     blocklist);
      }
    }
    if (goal == Goal::kExplain)
      chosen.candidates = ReportCandidates(chosen, ranking);
    if (goal == Goal::kFirstAnswer && PreferChecked(chosen, ranking, checker)) {
      choice.interim = true;
    }
  }
  return choice;
}

}  // namespace

absl::StatusOr<Choice> Choose(const GraphRun& run, Goal goal,
                              const Planner& planner, TuningTable& table,
                              Checker& checker) {
  ASSIGN_OR_RETURN(Choice choice, ChooseRegions(run, goal, kLaunchesWon,
                                                planner, table, checker));
  if (goal == Goal::kSeparate) return choice;
  std::string key = VerdictKey(choice, planner.device());
  if (key.empty()) return choice;
  const std::optional<Winner> winner = table.Find(key);
  std::string_view verdict =
      winner ? std::string_view(winner->algorithm) : kLaunchesWon;
  if (goal == Goal::kJoined) verdict = kMegakernelsWon;
  if (goal == Goal::kJoinedLightly) verdict = kLightMegakernelsWon;
  if (verdict != kLaunchesWon) {
    if (goal == Goal::kFirstAnswer) {
      choice.interim = true;
    } else {
      ASSIGN_OR_RETURN(
          choice, ChooseRegions(run, goal, verdict, planner, table, checker));
    }
  }
  choice.verdict_key = std::move(key);
  choice.awaits_verdict = !winner;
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
