// The workload of attention, and how a node becomes one.
#include "engine/algorithms/attention/attention.h"

#include <algorithm>
#include <utility>

#include "engine/algorithms/norm/norm_kernel.h"

namespace convd {
namespace {

// Gives `input` with contiguous rows, as well aligned as their length allows.
// It copies only if it must.
LazyTensor WithAlignedRows(NodeBuilder& build, const LazyTensor& input) {
  const LazyTensor x = build.Settled(input);
  const bool fits = AlignedRun(x.shape, x.view()) ==
                    AlignedRun(x.shape, DenseView({x.type, x.shape}));
  return fits ? x : build.Dense(x, RowMajor(x.rank()));
}

}  // namespace

Sample AttentionProblem::sample() const {
  constexpr int64_t kLongestRow =
      1024;  // No kernel is compiled for a longer one.
  // On tensor cores, the largest work group has 256 queries, and stages for 256
  // keys.
  const bool half = to.type == DataType::kFloat16;
  AttentionProblem small{.stack = {2},
                         .queries = half ? 261 : 37,
                         .keys = half ? 278 : 150,
                         .depth = depth <= kLongestRow ? depth : 21,
                         .width = width <= kLongestRow ? width : 21,
                         .scale = 0.25F};
  std::vector<TensorDesc> inputs = {{.shape = {2, small.queries, small.depth}},
                                    {.shape = {2, small.keys, small.depth}},
                                    {.shape = {2, small.keys, small.width}},
                                    {.shape = {2, small.queries, small.keys}}};
  inputs.resize(biased() ? 4 : 3);
  for (size_t i = 0; i < inputs.size(); ++i) {
    if (i < from.size()) inputs[i].type = from[i].type;
    small.from.push_back(DenseView(inputs[i]));
  }
  small.to = DenseView({to.type, {2, small.queries, small.width}});
  return {small, op::Attention{small.scale}, inputs};
}

Shape AttentionProblem::extents() const {
  Shape sizes = stack;
  sizes.push_back(queries);
  return sizes;
}

void AttentionProblem::Cut(const std::vector<Range>& box, Piece& piece) {
  const std::vector<Range> heads(box.begin(), box.end() - 1);
  const auto take = [&](View& view, Range rows, int64_t columns) {
    std::vector<Range> own = heads;
    own.insert(own.end(), {rows, {0, columns}});
    piece.TakeStrided(view, own);
  };
  take(from[0], box.back(), depth);
  take(from[1], {0, keys}, depth);
  take(from[2], {0, keys}, width);
  if (biased()) take(from[3], box.back(), keys);
  take(to, box.back(), width);
  stack = ShapeOf(heads);
  queries = box.back().count;
}

LazyTensor Lower(const op::Attention& attention, NodeBuilder& build) {
  const Shape& shape = build.output().shape;
  const size_t rank = shape.size();
  const Shape& k = build.input(1).shape;
  AttentionProblem problem{.stack = {shape.begin(), shape.end() - 2},
                           .queries = shape[rank - 2],
                           .keys = k[k.size() - 2],
                           .depth = k.back(),
                           .width = shape.back(),
                           .scale = attention.scale};
  const std::array<Shape, 4> matrices = {{{problem.queries, problem.depth},
                                          {problem.keys, problem.depth},
                                          {problem.keys, problem.width},
                                          {problem.queries, problem.keys}}};
  Order order;
  for (size_t i = 0; i < build.node().inputs.size(); ++i) {
    Shape whole = problem.stack;
    whole.insert(whole.end(), matrices[i].begin(), matrices[i].end());
    const LazyTensor x = Expanded(i < 3 ? WithAlignedRows(build, build.input(i))
                                        : build.Settled(build.input(i)),
                                  whole);
    problem.from.push_back(x.view());
    // The output takes the order of q's axes in memory, so that the usual
    // transposition after attention moves no data.
    if (i == 0) order = x.order();
  }
  std::ranges::stable_partition(
      order, [&](int axis) { return axis + 1 != std::ssize(shape); });
  LazyTensor y = build.Allocate(build.output(), order);
  problem.to = y.view();
  build.Add(problem);
  return y;
}

std::vector<Workload> KernelsOfAttention(const Node& node) {
  std::vector<Workload> kinds;
  for (const DataType type : PossibleTypes(node)) {
    AttentionProblem problem{.to = {.type = node.output()->type
                                                ? node.output()->type->element
                                                : type}};
    for (const Value* input : node.inputs) {
      problem.from.push_back(
          {.type = input->type ? input->type->element : type});
    }
    if (node.output()->type) {
      const Dim& depth = node.inputs[0]->type->shape.back();
      const Dim& width = node.inputs[2]->type->shape.back();
      if (depth.fixed()) problem.depth = depth.value();
      if (width.fixed()) problem.width = width.value();
    }
    kinds.emplace_back(problem);
  }
  return kinds;
}

}  // namespace convd
