// A pass rewrites a graph into one with the same results that runs faster. Each
// has a file here, a line in list.cc and a test in tests/graph/passes.
#ifndef CONVD_GRAPH_PASSES_PASS_H_
#define CONVD_GRAPH_PASSES_PASS_H_

#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "absl/status/status.h"
#include "absl/strings/str_cat.h"
#include "graph/graph.h"
#include "graph/memory_meter.h"

namespace convd {

// What the passes share, and what they have done.
struct PassContext {
  void Decline(const Node& node, std::string_view reason) {
    declined.push_back(
        absl::StrCat(pass, " leaves ", node.label(), ": ", reason));
  }

  // It counts each new constant before that is allocated.
  std::shared_ptr<MemoryMeter> meter = std::make_shared<MemoryMeter>();
  std::string_view pass;  // The one that is running.
  int rewrites = 0;
  // For each place where a pass found its pattern but could not use it: why.
  std::vector<std::string> declined;
};

// Calls rewrite(node) for each node in order, but for those that were erased
// meanwhile. It returns a Status.
absl::Status ForEachNode(Graph& graph, auto rewrite) {
  for (Node* node : graph.NodesInOrder()) {
    if (node->outputs.empty()) continue;
    if (absl::Status status = rewrite(*node); !status.ok()) return status;
  }
  return absl::OkStatus();
}

// The passes. All but ExpandComposites need the constants' data. An error is
// the meter's, or says that the graph is invalid.
namespace pass {

absl::Status RemoveUnused(Graph& graph, PassContext& context);
absl::Status ExpandComposites(Graph& graph, PassContext& context);
absl::Status FoldConstants(Graph& graph, PassContext& context);
absl::Status RemoveEmptyMasks(Graph& graph, PassContext& context);
absl::Status RemoveNanGuards(Graph& graph, PassContext& context);
absl::Status SimplifyIndexing(Graph& graph, PassContext& context);
absl::Status SimplifyReshapes(Graph& graph, PassContext& context);
absl::Status PadSelections(Graph& graph, PassContext& context);
absl::Status FreeBatch(Graph& graph, PassContext& context);
absl::Status RaiseSwish(Graph& graph, PassContext& context);
absl::Status RaiseGelu(Graph& graph, PassContext& context);
absl::Status RaiseNorms(Graph& graph, PassContext& context);
absl::Status RaiseAttention(Graph& graph, PassContext& context);
absl::Status SinkViews(Graph& graph, PassContext& context);
absl::Status FuseNorms(Graph& graph, PassContext& context);
absl::Status FusePadding(Graph& graph, PassContext& context);
absl::Status FoldAffine(Graph& graph, PassContext& context);
absl::Status FuseResidual(Graph& graph, PassContext& context);
absl::Status FuseIntegerSum(Graph& graph, PassContext& context);
absl::Status FuseActivation(Graph& graph, PassContext& context);
absl::Status RaiseSqueezeExcite(Graph& graph, PassContext& context);
absl::Status ShuffleTransposed(Graph& graph, PassContext& context);
absl::Status ShuffleUpsampled(Graph& graph, PassContext& context);
absl::Status HoistSlices(Graph& graph, PassContext& context);
absl::Status ComputeInFloat16(Graph& graph, PassContext& context);

}  // namespace pass
}  // namespace convd

#endif  // CONVD_GRAPH_PASSES_PASS_H_
