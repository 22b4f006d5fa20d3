// Drops a mask that masks nothing. Where attention is given none, transformers
// still traces the addition of one: all zeros, or chosen by a condition that is
// always true. Without it, attention reads no bias and needs no guard of NaN.
#include <optional>

#include "graph/ops/constant.h"
#include "graph/ops/expand.h"
#include "graph/ops/normalization.h"
#include "graph/ops/range.h"
#include "graph/ops/reshape.h"
#include "graph/passes/pass.h"
#include "graph/passes/patterns.h"

namespace convd::pass {
namespace {

using op::Function;

// What the reshapes and broadcasts that give `value` start from.
const Value* SourceOf(const Value* value) {
  constexpr int kMostViews = 8;
  for (int count = 0; count < kMostViews; ++count) {
    if (const Value* x = InputOf<op::Reshape>(value)) value = x;
    if (const Value* x = InputOf<op::Expand>(value)) value = x;
  }
  return value;
}

bool IsAll(const Value* value, double number) {
  const auto* constant = SourceOf(value)->From<op::Constant>();
  if (constant == nullptr) return false;
  const HostTensor tensor = constant->ToHost();
  for (int64_t i = 0; i < tensor.size(); ++i) {
    if (tensor.Number(i) != number) return false;
  }
  return true;
}

// It may be spelled `positions >= 0`, and be joined with a constant.
bool IsAlwaysTrue(const Value* condition) {
  if (const auto [a, b] = OperandsOf(SourceOf(condition), Function::kAnd);
      a != nullptr && IsAll(a, 1))
    condition = b;
  const auto [zero, positions] =
      OperandsOf(SourceOf(condition), Function::kLessOrEqual);
  if (zero == nullptr) return IsAll(condition, 1);
  const auto* range = SourceOf(positions)->From<op::Range>();
  return IsAll(zero, 0) && range != nullptr &&
         range->dtype == DataType::kInt64 && range->start.Is(0) &&
         range->step.Is(1);
}

bool IsZeros(const Value* mask) {
  const auto [condition, chosen] = OperandsOf(SourceOf(mask), Function::kWhere);
  return condition != nullptr ? IsAlwaysTrue(condition) && IsAll(chosen, 0)
                              : IsAll(mask, 0);
}

}  // namespace

absl::Status RemoveEmptyMasks(Graph& graph, PassContext& context) {
  return ForEachNode(graph, [&](Node& node) {
    const auto* softmax = node.As<op::Normalization>();
    if (softmax == nullptr ||
        softmax->kind != op::Normalization::Kind::kSoftmax)
      return absl::OkStatus();
    const auto [scores, mask] = OperandsOf(node.inputs[0], Function::kAdd);
    if (SameType(scores, node.inputs[0]) && IsZeros(mask)) {
      graph.Rewrite(node, node.op, {scores});
      ++context.rewrites;
    }
    return absl::OkStatus();
  });
}

}  // namespace convd::pass
