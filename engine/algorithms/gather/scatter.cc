#include "engine/algorithms/gather/scatter.h"

#include <utility>

#include "engine/algorithms/gather/gather.h"
#include "engine/algorithms/sort/sort.h"

namespace convd {
namespace {

// Whether an axis of the updates is all of an axis of the data. Only then does
// each range of the output have updates of its own.
bool SpansData(const ScatterProblem& p, const op::Indexing::Axis& axis) {
  return axis.data != op::Indexing::kNone &&
         axis.size.value() == p.data[axis.data];
}

}  // namespace

// Sums of rows, many of which have one target.
Sample ScatterProblem::sample() const {
  const TensorDesc x{.shape = {5, 3}};
  const TensorDesc indices{DataType::kInt64, {19, 1}};
  const TensorDesc updates{.shape = {19, 3}};
  return {ScatterProblem{{DenseView(x), DenseView(indices), DenseView(updates)},
                         DenseView(x),
                         x.shape,
                         {{{.size = 19, .indices = 0}, {.size = 3, .data = 1}}},
                         op::Function::kAdd},
          op::Scatter{op::IndexForm::kTuples, 0, op::Function::kAdd},
          {x, indices, updates}};
}

Shape ScatterProblem::extents() const {
  Shape sizes;
  for (const op::Indexing::Axis& axis : indexing.axes)
    sizes.push_back(SpansData(*this, axis) ? axis.size.value() : 1);
  return sizes;
}

void ScatterProblem::Cut(const std::vector<Range>& box, Piece& piece) {
  std::vector<Range> picked;
  std::vector<BoxAxis> updates;
  std::vector<BoxAxis> target;
  for (const int64_t size : data) target.push_back({size});
  for (const op::Indexing::Axis& axis : indexing.axes) {
    BoxAxis own = {axis.size.value()};
    if (SpansData(*this, axis))
      target[axis.data].range = own.range = box[picked.size()];
    picked.push_back(own.range);
    updates.push_back(own);
  }
  CutIndexing(indexing, data, picked, from[1], piece);
  piece.TakeDense(from[0], target);
  piece.TakeDense(from[2], updates);
  piece.TakeDense(to, target);
  for (size_t axis = 0; axis < data.size(); ++axis)
    data[axis] = target[axis].range.count;
}

Candidates ScatterCandidates(const ScatterProblem& p,
                             const DeviceInfo& device) {
  // One work item may fold all the updates of a launch.
  const int64_t most_folded =
      std::min<int64_t>(1 << 16, device.limits.loop_iterations / 4);
  Plan plan = StartPlan(p.from, p.to);

  // The last axes, which no index moves along, make one row of each update.
  op::Indexing entries = p.indexing;
  int64_t width = 1;
  for (; !entries.axes.empty() &&
         entries.axes.back().indices == op::Indexing::kNone;
       entries.axes.pop_back()) {
    width *= entries.axes.back().size.value();
  }
  const TensorDesc list{DataType::kInt32, ToShape(entries.shape())};
  const int64_t count = list.elements();
  View addresses = DenseView(list);
  View order = addresses;
  addresses.buffer = plan.AddScratch(list.bytes());
  order.buffer = plan.AddScratch(list.bytes());
  ASSIGN_OR_RETURN(
      Dispatch locate,
      GatherStep({p.from, addresses, p.data, entries}, true, device));
  plan.steps.emplace_back(std::move(locate));
  AddSort(plan,
          {.from = {addresses}, .to = order, .length = count, .count = count},
          device);

  plan.steps.emplace_back(Copy{.from = p.from[0].buffer,
                               .to = p.to.buffer,
                               .run = TensorDesc{p.to.type, p.data}.bytes()});
  const int64_t block = p.reduction ? std::min(count, most_folded) : count;
  for (int64_t number = 0; number * block < count; ++number) {
    Dispatch dispatch = StartOperator(
        {"ops/elements.h", "ops/arithmetic.h", "ops/block.h",
         "ops/scatter.kernel"},
        std::min(block, count - number * block) * width, 4, device);
    if (p.reduction) dispatch.loop_iterations += 2 * block;
    dispatch.Int("ENTRIES", count)
        .Int("BLOCK", block)
        .Float("BLOCK_NUMBER", static_cast<float>(number))
        .Divisor("WIDTH", width)
        .Int("COMBINES", p.reduction ? 1 : 0)
        .Int("OP", static_cast<int>(p.reduction.value_or(op::Function::kAdd)))
        .Int("SRC_TYPE", TypeCode(p.from[2].type))
        .Int("DST_TYPE", TypeCode(p.to.type))
        .Read("src", p.from[2].buffer)
        .Read("addresses", addresses.buffer)
        .Read("order", order.buffer)
        .Write("dst", p.to.buffer);
    plan.steps.emplace_back(std::move(dispatch));
  }
  return std::vector{std::move(plan)};
}

LazyTensor Lower(const op::Scatter& scatter, NodeBuilder& build) {
  const Order order = RowMajor(build.input(0).rank());
  const LazyTensor x =
      build.Dense(build.Cast(build.input(0), build.output().type), order);
  const LazyTensor indices = build.Settled(build.input(1));
  const LazyTensor updates =
      build.Dense(build.input(2), RowMajor(build.input(2).rank()));
  LazyTensor y = build.Allocate(build.output(), order);
  build.Add(ScatterProblem{
      {x.view(), indices.view(), updates.view()},
      y.view(),
      x.shape,
      *op::Indexing::Of(scatter.form, scatter.axis, build.operands()),
      scatter.reduction});
  return y;
}

}  // namespace convd
