#include "engine/runtime/chooser.h"

#include <algorithm>
#include <map>
#include <set>
#include <utility>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "common/status_macros.h"
#include "common/validate.h"
#include "engine/ops/kernels.h"
#include "engine/plan/memory.h"
#include "engine/runtime/executable.h"

namespace convd {
namespace {

constexpr double kCompileUs = 500'000;

// A shape of ordinary size for a layer, by its number of spatial axes.
Problem TypicalProblem(const Layer& layer) {
  constexpr std::array<Dims, 4> kOutputs = {
      {{1, 1, 1}, {1, 1, 4096}, {1, 64, 64}, {16, 16, 16}}};
  Problem problem = ProblemOf(layer);
  problem.type = problem.weight_type;
  problem.output = kOutputs[FilterShapeOf(layer).rank];
  for (int axis = kDepth; axis <= kWidth; ++axis) {
    // As with padding "same", so that no dilation makes the input large.
    problem.input[axis] =
        CeilDiv((problem.output[axis] - 1) * problem.stride[axis] + 1,
                problem.upsample[axis]);
    problem.pad[axis] = (problem.window(axis) - 1) / 2;
  }
  return problem;
}

CandidateReport Report(const Plan& plan, std::string reason) {
  return {.algorithm = plan.algorithm,
          .variant = plan.variant,
          .estimated_us = plan.estimated_us(),
          .memory_bytes = MemoryBytes(plan),
          .reason = std::move(reason)};
}

NodeReport ExplainLayer(const LayerChoice& node, const Ranking& ranking) {
  NodeReport report{{Report(node.plan, "")}};
  report.candidates[0].measured_us = node.measured_us.value_or(0);
  std::set<std::string> seen = {node.plan.algorithm};
  for (size_t i = 0; i < ranking.plans.size(); ++i) {
    const Plan& plan = ranking.plans[i];
    if (!seen.insert(plan.algorithm).second) continue;
    std::string reason =
        absl::StrFormat("estimated %.2f times as slow",
                        plan.estimated_us() / node.plan.estimated_us());
    if (i >= ranking.within_budget) {
      reason = "it passes the memory budget";
    } else if (node.measured_us) {
      reason = "it lost in tuning";
    }
    report.candidates.push_back(Report(plan, std::move(reason)));
  }
  for (const auto& [algorithm, dropped] : ranking.dropped) {
    seen.insert(algorithm);
    report.candidates.push_back(
        {.algorithm = algorithm,
         .variant = dropped.variant,
         .reason = "it was dropped: " + dropped.reason});
  }
  for (const auto& [algorithm, reason] : ranking.declined) {
    if (seen.contains(algorithm)) continue;
    report.candidates.push_back({.algorithm = algorithm, .reason = reason});
  }
  return report;
}

// Takes the tuned winner, unless it is stale: no longer among the candidates.
void PreferWinner(LayerChoice& layer, Ranking& ranking, TuningTable& table,
                  const Blocklist& blocklist) {
  const std::optional<Winner> winner = table.Find(layer.tuning_key);
  if (!winner) return;
  for (const Plan& plan : ranking.Eligible()) {
    if (plan.algorithm == winner->algorithm &&
        plan.variant == winner->variant) {
      layer.plan = plan;
      layer.specialized = winner->specialized;
      if (const auto reason = blocklist.ReasonFor(layer.AsItRuns())) {
        layer.specialized = false;
        ranking.dropped.try_emplace(plan.algorithm,
                                    plan.variant + ", specialized", *reason);
      }
      layer.measured_us = winner->device_us;
      return;
    }
  }
}

// Returns whether it swapped the plan for one that needs no compile.
bool PreferChecked(LayerChoice& layer, const Ranking& ranking,
                   const Checker& checker) {
  if (checker.IsChecked(layer.AsItRuns())) return false;
  const double limit_us = layer.plan.estimated_us() + kCompileUs;
  for (const Plan& plan : ranking.Eligible()) {
    if (plan.estimated_us() > limit_us) break;
    if (checker.IsChecked(plan)) {
      layer = {.tuning_key = std::move(layer.tuning_key), .plan = plan};
      return true;
    }
  }
  return false;
}

// The step's specialized form, unless that was dropped.
std::optional<Dispatch> SpecializedForm(const Step& step,
                                        const Blocklist& blocklist) {
  Plan plan;
  auto& dispatch = std::get<Dispatch>(plan.steps.emplace_back(step));
  SpecializeOperator(dispatch);
  return blocklist.ReasonFor(plan) ? std::nullopt : std::optional(dispatch);
}

Lowered AsChosen(const Choice& choice, const Blocklist& blocklist) {
  Lowered lowered = choice.lowered;
  if (!choice.specialized) return lowered;
  for (Step& step : lowered.operators.steps) {
    if (auto specialized = SpecializedForm(step, blocklist))
      step = *std::move(specialized);
  }
  return lowered;
}

absl::StatusOr<Ranking> RankLayer(const Problem& problem,
                                  const std::string& algorithm,
                                  const Planner& planner,
                                  Blocklist& blocklist) {
  absl::StatusOr<Ranking> ranking = planner.Rank(problem, algorithm);
  if (absl::IsFailedPrecondition(ranking.status()) && algorithm.empty()) {
    blocklist.ForgetBuildsAndLaunches();
  }
  return ranking;
}

// The problems that a layer meets at one input shape or another.
std::vector<Problem> TypicalProblems(const Node& node, bool channels_last) {
  Problem problem = TypicalProblem(*node.layer());
  if (channels_last) problem.layout = Layout::kNhwc;
  if (node.inputs.size() == 1) return {problem};
  std::vector<Problem> problems = {problem, problem};
  problems[0].residual = true;
  problems[1].activation = {};  // For when the residual widens the output.
  return problems;
}

}  // namespace

Plan LayerChoice::AsItRuns() const {
  Plan result = plan;
  if (specialized) result.Specialize();
  return result;
}

absl::StatusOr<Plan> Choice::Linked(const DeviceInfo& device,
                                    const Blocklist& blocklist) const {
  std::vector<Plan> plans;
  plans.reserve(layers.size());
  for (const LayerChoice& layer : layers) plans.push_back(layer.AsItRuns());
  return Link(AsChosen(*this, blocklist), std::move(plans), device);
}

bool Choice::IsChecked(Checker& checker) const {
  return checker.IsChecked(AsChosen(*this, checker.blocklist()).operators) &&
         std::ranges::all_of(layers, [&](const LayerChoice& layer) {
           return checker.IsChecked(layer.AsItRuns());
         });
}

absl::Status Choice::Check(Checker& checker) const {
  for (size_t index = 0; index < layers.size(); ++index) {
    RETURN_IF_ERROR(checker.CheckLayer(lowered.layers[index].problem,
                                       layers[index].plan,
                                       layers[index].specialized));
  }
  RETURN_IF_ERROR(checker.CheckOperators(lowered.operators));
  for (const Step& step : lowered.operators.steps) {
    if (specialized && SpecializedForm(step, checker.blocklist())) {
      RETURN_IF_ERROR(checker.CheckSpecialized(lowered.operators,
                                               std::get<Dispatch>(step)));
    }
  }
  return absl::OkStatus();
}

bool Choice::tuned() const {
  return (specialized || lowered.operators.steps.empty()) &&
         std::ranges::all_of(layers, [](const LayerChoice& layer) {
           return layer.measured_us.has_value();
         });
}

absl::StatusOr<Choice> Choose(const Graph& graph,
                              std::span<const TensorDesc> inputs, Goal goal,
                              const Planner& planner, TuningTable& table,
                              Checker& checker) {
  Blocklist& blocklist = checker.blocklist();
  Choice choice{.blocklist_version = blocklist.version()};
  ASSIGN_OR_RETURN(choice.lowered, Lower(graph, inputs, planner.device()));
  choice.specialized = !choice.lowered.layers.empty();
  for (const LayerCall& call : choice.lowered.layers) {
    const std::string& forced = graph.nodes[call.node].layer()->algorithm;
    absl::StatusOr<Ranking> ranking =
        RankLayer(call.problem, forced, planner, blocklist);
    RETURN_IF_ERROR(InNode(graph, call.node, ranking.status()));
    LayerChoice& layer = choice.layers.emplace_back();
    layer.tuning_key = absl::StrCat(ToString(call.problem), " ", forced);
    layer.plan = ranking->plans[0];
    PreferWinner(layer, *ranking, table, blocklist);
    choice.specialized = choice.specialized && layer.measured_us.has_value();
    if (goal == Goal::kExplain) layer.report = ExplainLayer(layer, *ranking);
    if (goal == Goal::kFirstAnswer && PreferChecked(layer, *ranking, checker))
      choice.interim = true;
  }
  if (goal == Goal::kFirstAnswer && choice.specialized &&
      !checker.IsChecked(AsChosen(choice, blocklist).operators)) {
    choice.specialized = false;
    choice.interim = true;
  }
  return choice;
}

absl::StatusOr<Plan> WarmingPlan(const Graph& graph, const Planner& planner,
                                 KernelCache& kernels, Checker& checker) {
  const Plan operators = OperatorKernels(graph, planner.device());
  Plan all = operators;
  std::vector<std::pair<Problem, Plan>> layers;
  const bool channels_last = RunsChannelsLast(graph);
  for (int node = 0; node < std::ssize(graph.nodes); ++node) {
    const Layer* layer = graph.nodes[node].layer();
    if (layer == nullptr) continue;
    for (const Problem& problem :
         TypicalProblems(graph.nodes[node], channels_last)) {
      const auto ranking =
          RankLayer(problem, layer->algorithm, planner, checker.blocklist());
      // The shape was a guess, so its size is no fault of the model.
      if (absl::IsResourceExhausted(ranking.status())) continue;
      RETURN_IF_ERROR(InNode(graph, node, ranking.status()));
      const auto eligible = ranking->Eligible();
      const auto universal = std::ranges::find_if(eligible, &Plan::universal);
      if (universal == eligible.end()) continue;
      Plan& plan = layers.emplace_back(problem, *universal).second;
      plan.UseConstantsOf(node);
      const BufferId input = all.Add(plan.buffers[kInputBuffer]);
      all.Splice(plan, input, all.Add(plan.buffers[kOutputBuffer]));
    }
  }
  StartCompiling(all, kernels);
  for (const auto& [problem, plan] : layers) {
    const absl::Status status = checker.CheckLayer(problem, plan, false);
    // The first request then checks it, at a shape that may need less memory.
    if (!absl::IsResourceExhausted(status)) RETURN_IF_ERROR(status);
  }
  RETURN_IF_ERROR(checker.CheckOperators(operators));
  return all;
}

absl::StatusOr<Explanation> ExplainChoice(const Graph& graph,
                                          const Choice& choice,
                                          const DeviceInfo& device,
                                          const Blocklist& blocklist) {
  ASSIGN_OR_RETURN(const Plan plan, choice.Linked(device, blocklist));
  Explanation explanation{
      .prepared_bytes = plan.BytesOf(Role::kPrepared),
      .scratch_bytes = LayOutScratch(plan).bytes(),
      .io_bytes = plan.BytesOf(Role::kInput) + plan.BytesOf(Role::kOutput),
      .plan = Describe(plan)};
  for (const Node& node : graph.nodes) {
    explanation.nodes.push_back(
        {{{.algorithm = std::string(Name(node.operation)),
           .variant = "no pass of its own"}}});
  }
  const Lowered& lowered = choice.lowered;
  std::map<int, int> passes;
  for (size_t step = 0; step < lowered.step_nodes.size(); ++step) {
    const int node = lowered.step_nodes[step];
    CandidateReport& report = explanation.nodes[node].candidates[0];
    report.estimated_us += EstimatedUs(lowered.operators.steps[step]);
    const int count = ++passes[node];
    report.variant = absl::StrCat(count, count == 1 ? " pass" : " passes");
  }
  for (size_t index = 0; index < choice.layers.size(); ++index) {
    explanation.nodes[lowered.layers[index].node] = choice.layers[index].report;
  }
  return explanation;
}

}  // namespace convd
