#include "graph/passes/selection.h"

#include "graph/ops/arg_sort.h"
#include "graph/ops/cast.h"
#include "graph/ops/read_size.h"
#include "graph/ops/reduction.h"

namespace convd::pass {
namespace {

// The T that alone needs the output of `node`, or null.
template <OperatorStruct T>
Node* Next(const Node* node) {
  Node* user = node != nullptr ? node->output()->only_user() : nullptr;
  return user != nullptr && user->As<T>() != nullptr ? user : nullptr;
}

std::optional<Selection> StartingAt(Node& cast) {
  if (cast.As<op::Cast>() == nullptr) return std::nullopt;
  Value* mask = cast.inputs[0];
  const Node* sum = Next<op::Reduction>(&cast);
  Node* read_size = Next<op::ReadSize>(sum);
  Node* sort = Next<op::ArgSort>(read_size);
  if (sort == nullptr || !sort->output()->type || !read_size->output()->type ||
      sort->inputs[0] != mask || sum->inputs[0] != cast.output() ||
      read_size->inputs[0] != sum->output())
    return std::nullopt;
  const op::ArgSort& order = *sort->As<op::ArgSort>();
  const op::ReadSize& size = *read_size->As<op::ReadSize>();
  const Scalar count(Formula{AxisOf{read_size->output()->id, 0}});
  if (mask->type->element != DataType::kBool || mask->type->rank() != 1 ||
      sum->As<op::Reduction>()->kind != op::Reduction::Kind::kSum ||
      size.low != 0 || size.rounds_up || !order.descending ||
      order.count != Scalars{count})
    return std::nullopt;
  return Selection{mask, &cast, read_size, sort};
}

}  // namespace

std::optional<Selection> Selection::Of(Node& node) {
  if (node.As<op::ArgSort>() == nullptr) return StartingAt(node);
  for (const auto& [user, places] : node.inputs[0]->users) {
    const std::optional<Selection> found = StartingAt(*user);
    if (found && found->sort == &node) return found;
  }
  return std::nullopt;
}

}  // namespace convd::pass
