// PyTorch's exporter follows the softmax of attention with Where(IsNaN(p), 0,
// p), for queries whose keys are all masked. That would keep attention from
// being recognized. Such a query makes a whole row of NaN in the product with v
// too, so the guard moves behind that product. Scores with no mask need none.
#include "graph/ops/mat_mul.h"
#include "graph/ops/normalization.h"
#include "graph/passes/pass.h"
#include "graph/passes/patterns.h"

namespace convd::pass {
namespace {

using op::Function;

// The softmax over its last axis that `guarded` guards, or null.
Value* GuardedSoftmax(const Value* guarded) {
  const auto [is_nan, zero] = OperandsOf(guarded, Function::kWhere);
  if (is_nan == nullptr || op::OnlyNumberOf(zero) != 0) return nullptr;
  Value* weights = guarded->producer->inputs[2];
  const auto* softmax = weights->From<op::Normalization>();
  if (OperandsOf(is_nan, Function::kIsNan)[0] != weights ||
      softmax == nullptr || !SameType(weights, guarded))
    return nullptr;
  const int rank = weights->type->rank();
  const bool is_of_rows = softmax->kind == op::Normalization::Kind::kSoftmax &&
                          *softmax->Axes(rank) == std::vector{rank - 1};
  return is_of_rows ? weights : nullptr;
}

}  // namespace

absl::Status RemoveNanGuards(Graph& graph, PassContext& context) {
  return ForEachNode(graph, [&](Node& node) {
    Value* weights = node.As<op::MatMul>() != nullptr
                         ? GuardedSoftmax(node.inputs[0])
                         : nullptr;
    if (weights == nullptr) return absl::OkStatus();
    Value* v = node.inputs[1];
    if (LineOf(weights->producer->inputs[0]).x->From<op::MatMul>() != nullptr) {
      graph.Rewrite(node, op::MatMul{}, {weights, v});
    } else {
      Inserter insert(graph, node);
      Value* product = insert(op::MatMul{}, {weights, v});
      Value* zero = insert.Constant({}, {{0}});
      graph.Rewrite(node, op::Elementwise{Function::kWhere},
                    {insert(op::Elementwise{Function::kIsNan}, {product}), zero,
                     product});
    }
    ++context.rewrites;
    return absl::OkStatus();
  });
}

}  // namespace convd::pass
