// What the passes that change layers share.
#ifndef CONVD_GRAPH_PASSES_LAYERS_H_
#define CONVD_GRAPH_PASSES_LAYERS_H_

#include <string_view>

#include "common/problem.h"
#include "graph/graph.h"
#include "graph/ops/layer.h"

namespace convd::pass {

// Why the layer that gives `value` cannot also do what its reader does. Empty
// if it can.
inline std::string_view ReasonNotToFuse(const Value* value) {
  const op::Layer& layer = *value->From<op::Layer>();
  if (value->only_user() == nullptr)
    return "the layer's result is needed elsewhere too";
  if (layer.quantization) return "the layer is quantized";
  if (layer.activation.kind != ActivationKind::kIdentity) {
    return "the layer has an activation";
  }
  return {};
}

// Calls `visit` with the index of each weight of one output channel, whatever
// the weights' layout.
void ForEachWeight(const Problem& p, int64_t channel, auto visit) {
  const WeightStrides strides = p.weight_strides();
  const int64_t first = strides.offset +
                        channel / p.out_channels * strides.group +
                        channel % p.out_channels * strides.out;
  for (int64_t in = 0; in < p.in_channels; ++in) {
    for (int64_t tap = 0; tap < p.taps(); ++tap) {
      visit(first + in * strides.in_outer + tap * strides.taps[kWidth]);
    }
  }
}

}  // namespace convd::pass

#endif  // CONVD_GRAPH_PASSES_LAYERS_H_
