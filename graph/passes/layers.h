// What the passes that change layers share.
#ifndef CONVD_GRAPH_PASSES_LAYERS_H_
#define CONVD_GRAPH_PASSES_LAYERS_H_

#include <algorithm>
#include <cmath>
#include <span>
#include <string_view>

#include "common/numbers.h"
#include "common/problem.h"
#include "graph/graph.h"
#include "graph/ops/layer.h"
#include "graph/passes/magnitudes.h"

namespace convd::pass {

// Why the layer that gives `value` cannot also do what its reader does. Empty
// if it can. `after_activation` says that it may do that after an activation.
inline std::string_view ReasonNotToFuse(const Value* value,
                                        bool after_activation = false) {
  const op::Layer& layer = *value->From<op::Layer>();
  if (value->only_user() == nullptr)
    return "the layer's result is needed elsewhere too";
  if (layer.quantization) return "the layer is quantized";
  if (layer.add_after_activation) return "the layer ends with an addition";
  if (layer.activation.kind != ActivationKind::kIdentity && !after_activation) {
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

inline constexpr double kFloat16Overflows = 65520;

// Whether float16 holds these float32 weights, once each output channel's are
// multiplied by its `scale` if there are any.
//
// It does if each channel's largest weight is 0 or a normal float16, since the
// channel's other weights then lose no more than that one. Training also leaves
// dead channels, whose weights are all nearly 0. Those may stay if what they
// lose, times the result's `gain`, is less than the layer's largest weight
// loses.
inline bool FitsFloat16(const Problem& p, std::string_view weights,
                        std::span<const double> scale = {},
                        double gain = kUnbounded) {
  constexpr double kLeastNormal = 0x1p-14;
  double largest = 0;
  bool has_dead_channel = false;
  for (int64_t channel = 0; channel < p.all_out_channels(); ++channel) {
    double peak = 0;
    ForEachWeight(p, channel, [&](int64_t at) {
      const double size = std::abs(NumberAt(weights, DataType::kFloat32, at));
      if (std::isfinite(size)) peak = std::max(peak, size);
    });
    if (!scale.empty()) peak *= std::abs(scale[channel]);
    largest = std::max(largest, peak);
    has_dead_channel = has_dead_channel || (peak > 0 && peak < kLeastNormal);
  }
  return largest < kFloat16Overflows &&
         (!has_dead_channel || largest >= kLeastNormal * gain);
}

}  // namespace convd::pass

#endif  // CONVD_GRAPH_PASSES_LAYERS_H_
