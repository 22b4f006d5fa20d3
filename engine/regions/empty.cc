// Empty tensors, which no kernel reads or writes.
#include "engine/regions/lowerings.h"
#include "graph/ops/concat.h"
#include "graph/ops/pad.h"
#include "graph/ops/reduction.h"
#include "graph/ops/scatter.h"

namespace convd {
namespace {

LazyTensor ConcatOfTheRest(const op::Concat& concat, NodeBuilder& build) {
  const size_t rank = build.output().shape.size();
  const int axis = *ResolveAxis(concat.axis, rank);
  LazyTensor y = build.Allocate(build.output(), RowMajor(rank));
  View to = y.view();
  for (size_t i = 0; i < build.node().inputs.size(); ++i) {
    const LazyTensor& part = build.input(i);
    if (part.shape[axis] > 0) build.Write(part, to);
    to.offset += part.shape[axis] * to.strides[axis];
  }
  return y;
}

}  // namespace

absl::StatusOr<LazyTensor> LowerWithEmptyInput(NodeBuilder& build) {
  const Node& node = build.node();
  const DataType type = build.output().type;
  if (const auto* concat = node.As<op::Concat>())
    return ConcatOfTheRest(*concat, build);
  if (const auto* select = node.As<op::Select>()) return Lower(*select, build);
  if (node.As<op::Scatter>() != nullptr)
    return build.Cast(build.input(0), type);
  if (const auto* pad = node.As<op::Pad>())
    return Sequence(build, pad->value, 0);
  if (const auto* reduction = node.As<op::Reduction>())
    return Sequence(build, reduction->OfNothing(type), 0);
  // Sums of no term, and indices that are all out of range.
  for (const std::string_view zeros : {"mat_mul", "gather", "roi_align"}) {
    if (node.op->type() == zeros) return Sequence(build, 0, 0);
  }
  return Invalid("an input is empty, so ", node.op->name(),
                 " has nothing to make ", ToString(build.output().shape),
                 " of");
}

}  // namespace convd
