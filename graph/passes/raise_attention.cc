// Makes one operator of softmax(scale * q k^T + bias) v. Exporters put the
// scale on q, on k or on their product, and may add several masks and biases.
#include <algorithm>
#include <cmath>
#include <functional>
#include <numeric>

#include "graph/ops/attention.h"
#include "graph/ops/mat_mul.h"
#include "graph/ops/normalization.h"
#include "graph/ops/reshape.h"
#include "graph/ops/transpose.h"
#include "graph/passes/pass.h"
#include "graph/passes/patterns.h"

namespace convd::pass {
namespace {

// value = scale * product + the sum of `biases`
struct Scores {
  Value* product = nullptr;
  double scale = 1;
  std::vector<Value*> biases;
};

// Takes a scale off `value`, unless there is a shift too.
Value* Unscaled(Value* value, double& scale) {
  const Line line = LineOf(value);
  if (line.shift != 0) return value;
  scale *= line.scale;
  return line.x;
}

// Whether the scores `x` may have the type of their `sum` with a bias. A mask
// that is an input of its own has free sizes that are not known to be theirs.
bool MayBeAlike(const Value* x, const Value* sum) {
  return x != nullptr && x->type->element == sum->type->element &&
         std::ranges::equal(x->type->shape, sum->type->shape,
                            std::not_fn(AlwaysDiffer));
}

std::optional<Scores> FindScores(Value* value, int most_biases) {
  Scores scores;
  scores.product = Unscaled(value, scores.scale);
  if (scores.product->From<op::MatMul>() != nullptr) return scores;
  const auto terms = OperandsOf(value, op::Function::kAdd);
  for (const int side : {0, 1}) {
    if (most_biases == 0 || !MayBeAlike(terms[side], value) ||
        terms[side]->only_user() == nullptr) {
      continue;
    }
    if (std::optional<Scores> inner =
            FindScores(terms[side], most_biases - 1)) {
      inner->biases.push_back(terms[1 - side]);
      return inner;
    }
  }
  return std::nullopt;
}

// `transposed` with its last two axes exchanged again.
Value* Untransposed(Value* transposed, Inserter& insert) {
  const int rank = transposed->type->rank();
  SymbolicShape shape = transposed->type->shape;
  std::swap(shape[rank - 1], shape[rank - 2]);
  // One exporter merges the axes in front to transpose, which would cost a
  // copy.
  const Value* turned = InputOf<op::Reshape>(transposed);
  const Value* merged = InputOf<op::Transpose>(turned);
  Value* k = InputOf<op::Reshape>(merged);
  if (k != nullptr && turned->From<op::Transpose>()->axes == Shape{0, 2, 1} &&
      k->type->shape == shape && merged->type->shape[1] == shape[rank - 2] &&
      merged->type->shape[2] == shape[rank - 1]) {
    return k;
  }
  Shape axes(rank);
  std::iota(axes.begin(), axes.end(), 0);
  std::swap(axes[rank - 1], axes[rank - 2]);
  return insert(op::Transpose{axes}, {transposed});
}

void Raise(Node& node, Graph& graph, PassContext& context) {
  constexpr int kMostBiases = 3;
  if (node.As<op::MatMul>() == nullptr || !node.output()->type) return;
  const Value* weights = node.inputs[0];
  const auto* softmax = weights->From<op::Normalization>();
  const int rank = weights->type->rank();
  if (softmax == nullptr ||
      softmax->kind != op::Normalization::Kind::kSoftmax ||
      *softmax->Axes(rank) != std::vector{rank - 1}) {
    return;
  }
  std::optional<Scores> scores =
      FindScores(weights->producer->inputs[0], kMostBiases);
  if (!scores) return;
  if (weights->only_user() == nullptr ||
      scores->product->only_user() == nullptr) {
    return context.Decline(node, "its scores are needed elsewhere too");
  }
  Value* q = Unscaled(scores->product->producer->inputs[0], scores->scale);
  Value* k = Unscaled(scores->product->producer->inputs[1], scores->scale);
  Value* v = node.inputs[1];
  for (const Value* x : {q, k, v}) {
    if (x->type->rank() < 2 ||
        x->type->element != node.output()->type->element) {
      return context.Decline(node, "q, k and v are not matrices of one type");
    }
  }
  // Attention broadcasts only the axes in front. A single key that a bias would
  // widen cannot fit v, if that has as many keys.
  const SymbolicShape& narrow = scores->product->type->shape;
  const SymbolicShape& wide = weights->type->shape;
  if (narrow[rank - 2] != wide[rank - 2] ||
      (narrow.back() != wide.back() &&
       narrow.back() != v->type->shape[v->type->rank() - 2])) {
    return context.Decline(node, "a bias may add queries or keys");
  }
  const op::Attention attention{static_cast<float>(scores->scale)};
  if (!attention.Validate().ok()) return;
  Inserter insert(graph, node);
  std::vector<Value*> inputs = {q, Untransposed(k, insert), v};
  for (Value* bias : scores->biases) {
    if (inputs.size() == 3) {
      inputs.push_back(bias);
    } else {
      inputs[3] =
          insert(op::Elementwise{op::Function::kAdd}, {inputs[3], bias});
    }
  }
  graph.Rewrite(node, attention, std::move(inputs));
  ++context.rewrites;
}

}  // namespace

absl::Status RaiseAttention(Graph& graph, PassContext& context) {
  return ForEachNode(graph, [&](Node& node) {
    Raise(node, graph, context);
    return absl::OkStatus();
  });
}

}  // namespace convd::pass
