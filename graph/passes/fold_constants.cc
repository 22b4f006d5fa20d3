// Computes once, on the host, what depends on constants alone.
#include <algorithm>

#include "common/status_macros.h"
#include "graph/folding.h"
#include "graph/ops/constant.h"
#include "graph/passes/pass.h"

namespace convd::pass {
namespace {

// A result may always be this large, such as a vector of channels.
constexpr int64_t kSmallBytes = 64 << 10;
// For each byte of a result. More is a matrix product or a large window.
constexpr double kMostOperations = 16;

bool ReadsOnlyConstants(const Node& node) {
  return !node.inputs.empty() && node.measured.empty() &&
         std::ranges::all_of(node.inputs, [](const Value* input) {
           return input->From<op::Constant>() != nullptr;
         });
}

// Empty if the node can be folded.
std::string_view ReasonToDecline(const Graph& graph, const Node& node) {
  if (!node.op->can_evaluate()) return "only devices compute it";
  if (node.outputs.size() > 1) return "it has several outputs";
  if (!node.output()->type) return "it cannot run";
  if (!IsFixed(node.output()->type->shape)) return "its size depends on data";
  int64_t room = kSmallBytes;
  for (const Value* input : node.inputs) {
    if (input->only_user() == &node) room += input->type->desc().bytes();
  }
  const TensorDesc output = node.output()->type->desc();
  if (output.bytes() == 0) return "a constant cannot be empty";
  if (output.bytes() > room) return "the model would grow";
  if (node.op->Operations(graph.OperandsOf(node), output) >
      kMostOperations * static_cast<double>(room)) {
    return "the host would take too long";
  }
  return {};
}

absl::StatusOr<op::Constant> Fold(const Node& node,
                                  const PassContext& context) {
  MemoryReservation copies(context.meter);
  std::vector<HostTensor> tensors;
  std::vector<const HostTensor*> inputs;
  tensors.reserve(node.inputs.size());
  for (const Value* input : node.inputs) {
    RETURN_IF_ERROR(copies.Add(input->type->desc().bytes()));
    inputs.push_back(
        &tensors.emplace_back(input->From<op::Constant>()->ToHost()));
  }
  ASSIGN_OR_RETURN(const Folding folding, Folding::Of(node.op, inputs));
  MemoryReservation memory(context.meter);
  RETURN_IF_ERROR(memory.Add(folding.output_bytes()));
  HostTensor result = std::move(folding.Compute()[0]);
  return op::Constant{{result.desc, Metered(absl::Cord(std::move(result.data)),
                                            std::move(memory))}};
}

}  // namespace

absl::Status FoldConstants(Graph& graph, PassContext& context) {
  return ForEachNode(graph, [&](Node& node) -> absl::Status {
    if (!ReadsOnlyConstants(node)) return absl::OkStatus();
    if (const auto reason = ReasonToDecline(graph, node); !reason.empty()) {
      context.Decline(node, reason);
      return absl::OkStatus();
    }
    ASSIGN_OR_RETURN(const op::Constant constant, Fold(node, context));
    graph.Rewrite(node, constant, {});
    ++context.rewrites;
    return absl::OkStatus();
  });
}

}  // namespace convd::pass
