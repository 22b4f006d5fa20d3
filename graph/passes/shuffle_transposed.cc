// A transposed convolution whose stride is its filter's size, as in a U-Net,
// gives each input cell a block of the output. Run as it stands, most of its
// products are with the zeros between the input's cells. This makes it a
// pointwise layer with a filter for each cell of a block, and a DepthToSpace.
#include "common/status_macros.h"
#include "graph/ops/depth_to_space.h"
#include "graph/passes/pass.h"
#include "graph/passes/shuffles.h"

namespace convd::pass {
namespace {

// The side of the layer's blocks, or 0 if it has none.
int64_t BlockOf(const op::Layer& layer) {
  const Convolution* conv = layer.convolution();
  if (conv == nullptr || !conv->transposed) return 0;
  const FilterShape shape = FilterShapeOf(layer);
  const int64_t block = shape.filter[kWidth];
  for (int i = 0; i < shape.rank; ++i) {
    if (shape.filter[kWidth - i] != block ||
        op::At(conv->strides, i, 1) != block ||
        op::At(conv->dilations, i, 1) != 1 ||
        op::At(conv->pads_before, i, 0) != 0 ||
        op::At(conv->pads_after, i, 0) != 0 ||
        op::At(conv->output_padding, i, 0) != 0) {
      return 0;
    }
  }
  return shape.rank > 1 && block <= op::DepthToSpace::kMaxCube ? block : 0;
}

// Its filters go by the cell of a block, and then by the output's channel.
absl::StatusOr<op::Layer> Pointwise(op::Layer layer,
                                    const PassContext& context) {
  const Problem p = ProblemOf(layer);
  const WeightStrides strides = p.weight_strides();
  const int64_t filters = p.taps() * p.out_channels;
  Shape shape(FilterShapeOf(layer).rank + 2, 1);
  shape[0] = filters;
  shape[1] = p.in_channels;
  RETURN_IF_ERROR(Refill(
      layer, Slot::kWeights, shape,
      [&](int64_t i, auto old) {
        const int64_t filter = i / p.in_channels;
        // A problem has a transposed layer's filter flipped.
        const int64_t tap = p.taps() - 1 - filter / p.out_channels;
        return old(strides.offset + filter % p.out_channels * strides.out +
                   i % p.in_channels * strides.in_outer +
                   tap * strides.taps[kWidth]);
      },
      context));
  for (const Slot slot : {Slot::kBias, Slot::kWeightScales}) {
    if (!layer.constants[slot]) continue;
    const int64_t count = layer.constants[slot]->elements();
    RETURN_IF_ERROR(Refill(
        layer, slot, {filters},
        [&](int64_t i, auto old) { return old(i % count); }, context));
  }
  layer.operation = Convolution{};
  return layer;
}

}  // namespace

absl::Status ShuffleTransposed(Graph& graph, PassContext& context) {
  // A model of one layer stays one, whose tensors may be of any size.
  if (graph.nodes().size() == 1) return absl::OkStatus();
  return ForEachNode(graph, [&](Node& node) -> absl::Status {
    const auto* layer = node.As<op::Layer>();
    const int64_t block = layer != nullptr ? BlockOf(*layer) : 0;
    if (block < 2) return absl::OkStatus();
    if (const auto reason = ReasonNotToShuffle(node); !reason.empty()) {
      context.Decline(node, reason);
      return absl::OkStatus();
    }
    ASSIGN_OR_RETURN(const op::Layer pointwise, Pointwise(*layer, context));
    Value* cells = Inserter(graph, node)(pointwise, node.inputs);
    graph.Rewrite(node, op::DepthToSpace{pointwise.layout, block}, {cells});
    ++context.rewrites;
    return absl::OkStatus();
  });
}

}  // namespace convd::pass
