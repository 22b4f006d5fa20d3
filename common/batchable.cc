// Resolves a graph for two batch sizes. A value that differs between them must
// be the samples' parts one after another along axis 0, and its node must treat
// each part alike and apart.
#include "common/batchable.h"

#include <algorithm>
#include <array>

#include "common/values.h"

namespace convd {
namespace {

using Batches = std::array<int64_t, 2>;

// Of the same value under each of `batches`.
bool GrowsWithBatch(const Shape& small, const Shape& large, Batches batches) {
  return !small.empty() && small[0] * batches[1] == large[0] * batches[0] &&
         std::equal(small.begin() + 1, small.end(), large.begin() + 1,
                    large.end());
}

// `input` of `node` holds samples. Whether they stay apart, and in order.
bool KeepsSamples(const Node& node, size_t input, const Value& out,
                  std::span<const Value> values) {
  const Operation& operation = node.operation;
  const Shape& shape = values[node.inputs[input]].desc.shape;
  if (std::holds_alternative<op::Reshape>(operation)) return true;
  if (shape[0] != out.desc.shape[0]) return false;
  const bool same_rank = shape.size() == out.desc.shape.size();
  if (node.layer() != nullptr) {
    // A residual of a higher rank would move the batch axis.
    const size_t rank = node.layer()->constants[Slot::kWeights]->shape.size();
    return rank == out.desc.shape.size() && (input == 0 || same_rank);
  }
  if (std::holds_alternative<op::Elementwise>(operation) ||
      std::holds_alternative<op::Expand>(operation)) {
    return same_rank;
  }
  if (std::holds_alternative<op::MatMul>(operation)) {
    return same_rank && shape.size() >= (input == 0 ? 2U : 3U);
  }
  if (std::holds_alternative<op::Transpose>(operation)) return out.axes[0] == 0;
  if (!out.maps.empty()) return out.maps[0] == AxisMap{};
  return std::ranges::count(out.axes, 0) == 0;
}

bool TreatsAlike(const Graph& graph, std::span<const TensorDesc> inputs,
                 Batches batches) {
  std::array<std::vector<Value>, 2> probes;
  for (size_t probe = 0; probe < probes.size(); ++probe) {
    std::vector<TensorDesc> resized(inputs.begin(), inputs.end());
    for (TensorDesc& input : resized) {
      if (input.shape.empty() || input.shape[0] != inputs[0].shape[0]) {
        return false;
      }
      input.shape[0] = batches[probe];
    }
    auto values = ResolveValues(graph, resized);
    if (!values.ok()) return false;
    probes[probe] = *std::move(values);
  }
  const auto& [small, large] = probes;
  std::vector<bool> has_samples(graph.input_count, true);
  for (const Node& node : graph.nodes) {
    const Value& out = small[has_samples.size()];
    const Value& larger = large[has_samples.size()];
    const bool grows =
        GrowsWithBatch(out.desc.shape, larger.desc.shape, batches);
    if (out.maps != larger.maps || (!grows && out.desc != larger.desc)) {
      return false;
    }
    // Only an expansion gives each sample the same copy of a constant.
    bool explained = std::holds_alternative<op::Expand>(node.operation);
    for (size_t input = 0; input < node.inputs.size(); ++input) {
      if (!has_samples[node.inputs[input]]) continue;
      if (!grows || !KeepsSamples(node, input, out, small)) return false;
      explained = true;
    }
    if (grows && !explained) return false;
    has_samples.push_back(grows);
  }
  return std::ranges::all_of(graph.outputs, [&](int output) {
    return has_samples[output] && small[output].desc.shape[0] == batches[0];
  });
}

}  // namespace

bool IsBatchable(const Graph& graph, std::span<const TensorDesc> inputs) {
  // Not 1, which would hide a broadcast.
  return TreatsAlike(graph, inputs, {2, 3});
}

bool CanJoin(const Graph& graph, std::span<const TensorDesc> inputs,
             int64_t count) {
  const int64_t own = inputs[0].shape[0];
  return TreatsAlike(graph, inputs, {own, own * count});
}

}  // namespace convd
