#include "engine/runtime/explain.h"

#include <map>
#include <set>
#include <utility>

#include "absl/strings/str_format.h"
#include "absl/strings/str_join.h"
#include "common/status_macros.h"
#include "engine/plan/memory.h"
#include "graph/ops/layer.h"
#include "graph/printer.h"

namespace convd {
namespace {

CandidateReport Report(const Plan& plan, std::string reason) {
  return {.algorithm = plan.algorithm,
          .variant = plan.variant,
          .estimated_us = plan.estimated_us(),
          .memory_bytes = MemoryBytes(plan),
          .reason = std::move(reason)};
}

RegionReport ReportRegion(const Region& region, const RegionChoice& chosen) {
  RegionReport report{.launches = static_cast<int>(chosen.plan.steps.size()),
                      .candidates = chosen.candidates};
  std::vector<std::string> work;
  for (const Node* node : region.nodes) {
    report.nodes.push_back(node->output()->name);
    const bool serves_layer =
        node->As<op::Layer>() != nullptr && region.workload.layer() == nullptr;
    work.push_back((serves_layer ? "a pass for " : "") + Describe(*node));
  }
  report.work = absl::StrJoin(work, " + ");
  if (chosen.joined) report.work += ", joined";
  return report;
}

// A layer has the candidates of its region. Any other node has the sum of the
// regions that end with it.
std::vector<NodeReport> ReportNodes(const Graph& graph, const Choice& choice) {
  std::vector<NodeReport> reports;
  for (const Node& node : graph.nodes()) {
    reports.push_back({{{.algorithm = std::string(node.op->name()),
                         .variant = "no pass of its own"}}});
  }
  std::vector<size_t> passes(reports.size());
  for (size_t index = 0; index < choice.regions.size(); ++index) {
    const Region& region = choice.covering.regions[index];
    const RegionChoice& chosen = choice.regions[index];
    const Node& node = *region.nodes.back();
    if (region.workload.layer() != nullptr)
      reports[node.id].candidates = chosen.candidates;
    if (node.As<op::Layer>() != nullptr) continue;
    CandidateReport& sum = reports[node.id].candidates[0];
    sum.estimated_us += chosen.plan.estimated_us();
    sum.measured_us += chosen.measured_us.value_or(0);
    const size_t count = passes[node.id] += chosen.plan.steps.size();
    sum.variant = absl::StrCat(count, count == 1 ? " pass" : " passes");
  }
  return reports;
}

}  // namespace

std::vector<CandidateReport> ReportCandidates(const RegionChoice& chosen,
                                              const Ranking& ranking) {
  std::vector<CandidateReport> reports = {Report(chosen.plan, "")};
  reports[0].measured_us = chosen.measured_us.value_or(0);
  std::set<std::string> seen = {chosen.plan.algorithm};
  for (size_t i = 0; i < ranking.plans.size(); ++i) {
    const Plan& plan = ranking.plans[i];
    if (!seen.insert(plan.algorithm).second) continue;
    std::string reason =
        absl::StrFormat("estimated %.2f times as slow",
                        plan.estimated_us() / chosen.plan.estimated_us());
    if (i >= ranking.within_budget) {
      reason = "it passes the memory budget";
    } else if (chosen.measured_us) {
      reason = "it lost in tuning";
    }
    reports.push_back(Report(plan, std::move(reason)));
  }
  for (const auto& [algorithm, dropped] : ranking.dropped) {
    seen.insert(algorithm);
    reports.push_back({.algorithm = algorithm,
                       .variant = dropped.variant,
                       .reason = "it was dropped: " + dropped.reason});
  }
  for (const auto& [algorithm, reason] : ranking.declined) {
    if (!seen.contains(algorithm))
      reports.push_back({.algorithm = algorithm, .reason = reason});
  }
  return reports;
}

absl::StatusOr<Explanation> ExplainChoice(const Graph& graph,
                                          const Choice& choice,
                                          const DeviceInfo& device) {
  ASSIGN_OR_RETURN(const Plan plan, choice.Linked(device));
  Explanation explanation{
      .nodes = ReportNodes(graph, choice),
      .prepared_bytes = plan.BytesOf(Role::kPrepared),
      .scratch_bytes = LayOutScratch(plan).bytes(),
      .io_bytes = plan.BytesOf(Role::kInput) + plan.BytesOf(Role::kOutput),
      .plan = Describe(plan)};
  for (size_t index = 0; index < choice.regions.size(); ++index) {
    const Region& region = choice.covering.regions[index];
    explanation.regions
        .emplace_back(ReportRegion(region, choice.regions[index]))
        .output = choice.covering.outputs.at(region.nodes.back());
    if (choice.covering.precomputed.regions.contains(index)) {
      explanation.regions.back().launches = 0;
      explanation.regions.back().work += ", once for the shape";
    }
  }
  return explanation;
}

}  // namespace convd
