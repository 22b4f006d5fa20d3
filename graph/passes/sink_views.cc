// Moves the reshapes and transpositions that follow a fully connected layer
// behind the bias, the scale, the residual and the activation that follow them.
// Those then stand right after the layer, where other passes fuse them into it.
// The views themselves cost nothing wherever they stand.
#include <algorithm>
#include <set>

#include "graph/ops/activation.h"
#include "graph/ops/reshape.h"
#include "graph/ops/transpose.h"
#include "graph/passes/layers.h"
#include "graph/passes/pass.h"
#include "graph/passes/patterns.h"

namespace convd::pass {
namespace {

// A matrix [rows, channels] is reshaped to [..., channels], and then perhaps
// transposed.
struct Views {
  Value* matrix = nullptr;
  const Node* reshape = nullptr;
  std::optional<op::Transpose> transpose;
  int channel_axis = 0;  // After them.
};

class Sinker {
 public:
  explicit Sinker(Graph& graph) : graph_(graph) {}

  // Says whether it moved them.
  bool Sink(Node& node) {
    const auto* map = node.As<op::Elementwise>();
    // A batch norm may stand between the layer and the views.
    if (map != nullptr && FollowsLayer(node.inputs[0]) &&
        node.inputs.back()->From<op::Constant>() != nullptr)
      sunk_.insert(node.output());
    const bool is_binary =
        map != nullptr && node.inputs.size() == 2 && !map->axis;
    if (!is_binary && node.As<op::Activation>() == nullptr) return false;
    for (size_t side = 0; side < node.inputs.size(); ++side) {
      const std::optional<Views> views = ViewsOf(node.inputs[side]);
      if (!views || !SameType(node.inputs[side], node.output())) continue;
      Inserter insert(graph_, node);
      std::vector<Value*> inputs = node.inputs;
      inputs[side] = views->matrix;
      if (is_binary) {
        inputs[1 - side] = AsMatrix(inputs[1 - side], node, *views, insert);
        if (inputs[1 - side] == nullptr) continue;
      }
      Value* y = insert(node.op, std::move(inputs));
      sunk_.insert(y);
      if (views->transpose) {
        graph_.Rewrite(node, *views->transpose,
                       {insert(views->reshape->op, {y})});
      } else {
        graph_.Rewrite(node, views->reshape->op, {y});
      }
      return true;
    }
    return false;
  }

 private:
  bool FollowsLayer(const Value* value) const {
    return value->From<op::Layer>() != nullptr || sunk_.contains(value);
  }

  std::optional<Views> ViewsOf(Value* value) const {
    Views views;
    if (!value->type || value->only_user() == nullptr) return std::nullopt;
    views.channel_axis = value->type->rank() - 1;
    if (const auto* transpose = value->From<op::Transpose>()) {
      const std::vector<int> order = *transpose->Order();
      views.transpose = *transpose;
      views.channel_axis = static_cast<int>(
          std::ranges::find(order, views.channel_axis) - order.begin());
      value = value->producer->inputs[0];
    }
    views.matrix = InputOf<op::Reshape>(value);
    views.reshape = value->producer;
    if (views.matrix == nullptr || value->only_user() == nullptr ||
        views.matrix->only_user() == nullptr ||
        views.matrix->type->rank() != 2 || value->type->rank() == 0 ||
        views.matrix->type->shape[1] != value->type->shape.back() ||
        !FollowsLayer(views.matrix)) {
      return std::nullopt;
    }
    return views;
  }

  // The other operand of `node`, as it lines up with the matrix. Null if it is
  // neither a constant of the channels nor a residual.
  static Value* AsMatrix(Value* operand, const Node& node, const Views& views,
                         Inserter& insert) {
    const TensorType& type = *operand->type;
    const Dim& channels = views.matrix->type->shape[1];
    const Dim count = Product(type.shape);
    const int own =
        views.channel_axis - node.output()->type->rank() + type.rank();
    if (operand->From<op::Constant>() != nullptr &&
        (count.Is(1) ||
         (own >= 0 && type.shape[own] == channels && count == channels))) {
      return insert(op::Reshape{{-1}}, {operand});
    }
    // The rows of a constant for one sample could not follow a larger batch.
    const bool is_for_one_sample =
        type.constant && type.rank() > 2 && type.shape[0].Is(1);
    if (node.As<op::Elementwise>()->kind != op::Function::kAdd ||
        is_for_one_sample || !SameType(operand, node.output())) {
      return nullptr;
    }
    if (views.transpose) {
      const std::vector<int> order = *views.transpose->Order();
      Shape inverse(order.size());
      for (size_t axis = 0; axis < order.size(); ++axis)
        inverse[order[axis]] = static_cast<int64_t>(axis);
      operand = insert(op::Transpose{inverse}, {operand});
    }
    return insert(op::Reshape{{-1, static_cast<double>(channels.value())}},
                  {operand});
  }

  Graph& graph_;
  // The results of steps that stand right after a layer, or after such a step.
  std::set<const Value*> sunk_;
};

}  // namespace

absl::Status SinkViews(Graph& graph, PassContext& context) {
  Sinker sinker(graph);
  return ForEachNode(graph, [&](Node& node) {
    if (sinker.Sink(node)) ++context.rewrites;
    return absl::OkStatus();
  });
}

}  // namespace convd::pass
