// What `explain` says of a choice.
#ifndef CONVD_ENGINE_RUNTIME_EXPLAIN_H_
#define CONVD_ENGINE_RUNTIME_EXPLAIN_H_

#include <vector>

#include "engine/runtime/chooser.h"

namespace convd {

// The chosen plan, then the best of each other algorithm and why it lost.
std::vector<CandidateReport> ReportCandidates(const RegionChoice& chosen,
                                              const Ranking& ranking);

// `choice` was made for Goal::kExplain.
absl::StatusOr<Explanation> ExplainChoice(const Graph& graph,
                                          const Choice& choice,
                                          const DeviceInfo& device);

}  // namespace convd

#endif  // CONVD_ENGINE_RUNTIME_EXPLAIN_H_
