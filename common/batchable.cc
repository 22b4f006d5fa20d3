// Resolves a graph for two batch sizes, and follows the samples through it. A
// value that differs between the two must grow along one axis, and its node
// must treat each sample alike and apart. That axis need not be the first:
// attention moves it away and back.
#include "common/batchable.h"

#include <algorithm>
#include <array>
#include <optional>

#include "common/invalid.h"
#include "common/status_macros.h"
#include "common/values.h"

namespace convd {
namespace {

using Batches = std::array<int64_t, 2>;

// Where a value holds the samples: `axis` is laid out as [outer][sample][rest].
struct BatchAxis {
  int axis = 0;
  int64_t outer = 1;

  bool operator==(const BatchAxis&) const = default;
};

// The one axis on which two shapes differ, if it is proportional to the batch.
std::optional<int> GrowingAxis(const Shape& small, Shape large,
                               Batches batches) {
  const auto axis =
      static_cast<int>(std::ranges::mismatch(small, large).in1 - small.begin());
  if (axis == std::ssize(small) ||
      small[axis] * batches[1] != large[axis] * batches[0]) {
    return std::nullopt;
  }
  large[axis] = small[axis];
  return large == small ? std::optional(axis) : std::nullopt;
}

int64_t ElementsBefore(const Shape& shape, int axis) {
  return TensorDesc{.shape = {shape.begin(), shape.begin() + axis}}.elements();
}

// Each operation's batch rule: the axis of the output to which it takes `axis`
// of one input, or nothing if it mixes or reorders the cells along it. There is
// no default, so a new operation does not compile without a rule.
struct AxisRule {
  using Axis = std::optional<int>;

  Axis operator()(const Layer& layer) const {
    if (input == 1) return Broadcast(rank);
    if (axis != 0) return std::nullopt;  // Its own batch axis is the first.
    return Broadcast(std::ssize(layer.constants[Slot::kWeights]->shape));
  }
  Axis operator()(const op::Elementwise& map) const {
    if (input == 0 || !map.axis) return Broadcast(rank);
    return out.axes[0] + axis;
  }
  Axis operator()(const op::MatMul& /*product*/) const {
    const int summed = input == 0 || rank == 1 ? rank - 1 : rank - 2;
    if (axis == summed) return std::nullopt;
    // A product with a vector loses the summed axis.
    if (values[node.inputs[1 - input]].desc.shape.size() == 1) {
      return axis < summed ? axis : axis - 1;
    }
    return Broadcast(rank);
  }
  Axis operator()(const op::Reduction& reduction) const {
    if (reduction.keep_axes || !UnlessOwnAxis()) return UnlessOwnAxis();
    return axis - std::ranges::count_if(
                      out.axes, [&](int reduced) { return reduced < axis; });
  }
  Axis operator()(const op::Transpose& /*transpose*/) const {
    return std::ranges::find(out.axes, axis) - out.axes.begin();
  }
  Axis operator()(const op::DepthToSpace& /*shuffle*/) const {
    return axis == 0 ? Axis(0) : std::nullopt;
  }
  Axis operator()(const op::Expand&) const { return Broadcast(rank); }
  Axis operator()(const Activation&) const { return axis; }
  Axis operator()(const op::Cast&) const { return axis; }
  Axis operator()(const op::Pool&) const { return UnlessOwnAxis(); }
  Axis operator()(const op::Normalization&) const { return UnlessOwnAxis(); }
  Axis operator()(const op::LocalResponseNorm&) const {
    return UnlessOwnAxis();
  }
  Axis operator()(const op::Concat&) const { return UnlessOwnAxis(); }
  Axis operator()(const op::Slice&) const { return UnlessResampled(); }
  Axis operator()(const op::Pad&) const { return UnlessResampled(); }
  Axis operator()(const op::Resize&) const { return UnlessResampled(); }
  // A reshape keeps no axis: see AfterReshape. The other two have no input.
  Axis operator()(const op::Reshape&) const { return std::nullopt; }
  Axis operator()(const op::Literal&) const { return std::nullopt; }
  Axis operator()(const op::Range&) const { return std::nullopt; }

  // Broadcasting lines up the last axes.
  Axis Broadcast(int64_t own_rank) const {
    return axis + std::ssize(out.desc.shape) - own_rank;
  }
  Axis UnlessOwnAxis() const {
    return std::ranges::count(out.axes, axis) == 0 ? Axis(axis) : std::nullopt;
  }
  Axis UnlessResampled() const {
    return out.maps[axis] == AxisMap{} ? Axis(axis) : std::nullopt;
  }

  const Node& node;
  std::span<const Value> values;
  const Value& out;
  size_t input;
  int rank;  // Of that input.
  int axis;
};

// A reshape keeps the order of the elements, and so the number of runs into
// which the samples are cut. `axis` is the one along which `to` grows.
std::optional<BatchAxis> AfterReshape(const Shape& from, BatchAxis place,
                                      const Shape& to, int axis,
                                      int64_t batch) {
  const int64_t runs = ElementsBefore(from, place.axis) * place.outer;
  const int64_t before = ElementsBefore(to, axis);
  if (runs % before != 0 || to[axis] % (runs / before * batch) != 0) {
    return std::nullopt;
  }
  return BatchAxis{axis, runs / before};
}

// Follows the samples through the nodes, in order.
class SampleTracker {
 public:
  SampleTracker(const Graph& graph, Batches batches,
                std::array<std::vector<Value>, 2> values)
      : batches_(batches),
        small_(std::move(values[0])),
        large_(std::move(values[1])),
        places_(graph.input_count, BatchAxis{}) {}

  // The message of an error follows the node's name.
  absl::Status Add(const Node& node) {
    const Value& out = small_[places_.size()];
    const Value& larger = large_[places_.size()];
    const std::optional<int> axis =
        GrowingAxis(out.desc.shape, larger.desc.shape, batches_);
    std::optional<BatchAxis> place;
    for (size_t input = 0; input < node.inputs.size(); ++input) {
      if (!places_[node.inputs[input]]) continue;
      const auto moved = axis ? Follow(node, input, *axis) : std::nullopt;
      if (!moved || (place && place != moved)) {
        return Invalid("mixes or reorders the samples");
      }
      place = moved;
    }
    // Only an expansion gives each sample the same copy of a constant.
    if (axis && !place && std::holds_alternative<op::Expand>(node.operation)) {
      place = BatchAxis{*axis};
    }
    if (out.maps != larger.maps || (!place && out.desc != larger.desc)) {
      return Invalid("depends on the batch size");
    }
    places_.push_back(place);
    return absl::OkStatus();
  }

  bool HasOneRowForEachSample(int value) const {
    return places_[value] == BatchAxis{} &&
           small_[value].desc.shape[0] == batches_[0];
  }

 private:
  // Where the samples of one input go. The output grows along `axis`.
  std::optional<BatchAxis> Follow(const Node& node, size_t input,
                                  int axis) const {
    const Value& out = small_[places_.size()];
    const Shape& shape = small_[node.inputs[input]].desc.shape;
    const BatchAxis place = *places_[node.inputs[input]];
    if (std::holds_alternative<op::Reshape>(node.operation)) {
      return AfterReshape(shape, place, out.desc.shape, axis, batches_[0]);
    }
    const AxisRule rule{.node = node,
                        .values = small_,
                        .out = out,
                        .input = input,
                        .rank = static_cast<int>(shape.size()),
                        .axis = place.axis};
    if (std::visit(rule, node.operation) != axis ||
        shape[place.axis] != out.desc.shape[axis]) {
      return std::nullopt;
    }
    return BatchAxis{axis, place.outer};
  }

  const Batches batches_;
  const std::vector<Value> small_;
  const std::vector<Value> large_;
  std::vector<std::optional<BatchAxis>>
      places_;  // By value, if it has samples.
};

absl::StatusOr<std::vector<Value>> ResolveBatch(
    const Graph& graph, std::span<const TensorDesc> inputs, int64_t batch) {
  std::vector<TensorDesc> resized(inputs.begin(), inputs.end());
  for (TensorDesc& input : resized) {
    if (input.shape.empty() || input.shape[0] != inputs[0].shape[0]) {
      return Invalid("the inputs do not share a first axis");
    }
    input.shape[0] = batch;
  }
  auto values = ResolveValues(graph, resized);
  if (values.ok()) return values;
  return Invalid("a batch of ", batch,
                 " cannot run: ", values.status().message());
}

absl::Status CheckAlike(const Graph& graph, std::span<const TensorDesc> inputs,
                        Batches batches) {
  std::array<std::vector<Value>, 2> values;
  ASSIGN_OR_RETURN(values[0], ResolveBatch(graph, inputs, batches[0]));
  ASSIGN_OR_RETURN(values[1], ResolveBatch(graph, inputs, batches[1]));
  SampleTracker tracker(graph, batches, std::move(values));
  for (const Node& node : graph.nodes) {
    if (const absl::Status status = tracker.Add(node); !status.ok()) {
      return Invalid(Name(node.operation), " ", node.label, " ",
                     status.message());
    }
  }
  for (const int output : graph.outputs) {
    if (tracker.HasOneRowForEachSample(output)) continue;
    return Invalid("the first axis of output ",
                   graph.nodes[output - graph.input_count].label,
                   " is not the batch");
  }
  return absl::OkStatus();
}

}  // namespace

absl::Status CheckBatchable(const Graph& graph,
                            std::span<const TensorDesc> inputs) {
  // Not 1, which would hide a broadcast.
  return CheckAlike(graph, inputs, {2, 3});
}

absl::Status CheckJoinable(const Graph& graph,
                           std::span<const TensorDesc> inputs, int64_t count) {
  const int64_t own = inputs[0].shape[0];
  return CheckAlike(graph, inputs, {own, own * count});
}

}  // namespace convd
