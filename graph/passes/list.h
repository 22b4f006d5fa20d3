// Every pass, in the order in which they run.
#ifndef CONVD_GRAPH_PASSES_LIST_H_
#define CONVD_GRAPH_PASSES_LIST_H_

#include <set>
#include <string>
#include <string_view>
#include <vector>

#include "graph/passes/pass.h"

namespace convd {

using PassNames = std::set<std::string, std::less<>>;

// The passes that a graph can run without.
PassNames OptionalPasses();

// The result has no composite operator, and passes over memory fewer times.
absl::Status RunPasses(Graph& graph, const PassNames& skipped,
                       PassContext& context);

}  // namespace convd

#endif  // CONVD_GRAPH_PASSES_LIST_H_
