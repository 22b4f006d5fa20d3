// Infers a graph's shapes for two batch sizes, and follows the samples through
// it. A value that differs between the two must grow along one axis, and its
// operator's batch rule must say that the samples go there. That axis need not
// be the first: attention moves it away and back.
#include "graph/batching.h"

#include <algorithm>
#include <array>
#include <optional>

#include "common/quote.h"
#include "graph/reads.h"
#include "graph/shapes.h"
#include "graph/stages.h"

namespace convd {
namespace {

using Batches = std::array<int64_t, 2>;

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

// Follows the samples through the nodes, in order.
class SampleTracker {
 public:
  SampleTracker(const Graph& graph, Batches batches, GraphTypes small,
                GraphTypes large)
      : batches_(batches),
        small_(std::move(small)),
        large_(std::move(large)),
        places_(graph.value_count()) {
    for (const Value* input : graph.inputs()) places_[input->id] = BatchAxis{};
  }

  // The message of an error follows the node's label.
  absl::Status Add(const Node& node) {
    const Operands in = small_.OperandsOf(node);
    for (const Value* output : node.outputs) {
      for (const GraphTypes* types : {&small_, &large_}) {
        if (Product((*types)[output].shape).Is(0))
          return Invalid("gives an empty tensor");
      }
      RETURN_IF_ERROR(Follow(node, in, output));
    }
    if (!node.measured.empty() &&
        node.op->Maps(in) != node.op->Maps(large_.OperandsOf(node))) {
      return Invalid("depends on the batch size");
    }
    return absl::OkStatus();
  }

  bool HasOneRowForEachSample(const Value* value) const {
    return places_[value->id] == BatchAxis{} &&
           small_[value].shape[0].Is(batches_[0]);
  }

 private:
  absl::Status Follow(const Node& node, const Operands& in,
                      const Value* output) {
    const Shape shape = ToShape(small_[output].shape);
    const Shape larger = ToShape(large_[output].shape);
    const std::optional<int> axis = GrowingAxis(shape, larger, batches_);
    BatchAnswer& place = places_[output->id];
    for (size_t input = 0; input < node.inputs.size(); ++input) {
      const BatchAnswer& from = places_[node.inputs[input]->id];
      if (!from) continue;
      const BatchAnswer moved =
          axis ? node.op->Batch({in, input, *from, shape, *axis, batches_[0]})
               : std::nullopt;
      if (!moved || (place && place != moved)) {
        return Invalid("mixes or reorders the samples");
      }
      place = moved;
    }
    if (axis && !place && node.op->repeats()) place = BatchAxis{*axis};
    if (!place && shape != larger) return Invalid("depends on the batch size");
    return absl::OkStatus();
  }

  const Batches batches_;
  const GraphTypes small_;
  const GraphTypes large_;
  std::vector<BatchAnswer> places_;  // By Value::id, if it has samples.
};

absl::StatusOr<GraphTypes> TypesOfBatch(const Graph& graph,
                                        std::span<const TensorDesc> inputs,
                                        int64_t batch) {
  std::vector<TensorDesc> resized(inputs.begin(), inputs.end());
  for (TensorDesc& input : resized) {
    if (input.shape.empty() || input.shape[0] != inputs[0].shape[0]) {
      return Invalid("the inputs do not share a first axis");
    }
    input.shape[0] = batch;
  }
  auto types = IsForOneSample(graph) ? GraphTypes::OfAny(graph, resized)
                                     : GraphTypes::OfRequest(graph, resized);
  if (types.ok()) return types;
  return Invalid("a batch of ", batch,
                 " cannot run: ", types.status().message());
}

absl::Status CheckAlike(const Graph& graph, std::span<const TensorDesc> inputs,
                        Batches batches) {
  ASSIGN_OR_RETURN(GraphTypes small, TypesOfBatch(graph, inputs, batches[0]));
  ASSIGN_OR_RETURN(GraphTypes large, TypesOfBatch(graph, inputs, batches[1]));
  SampleTracker tracker(graph, batches, std::move(small), std::move(large));
  const Reads reads(graph);
  for (const Node& node : graph.nodes()) {
    if (reads.IsOnlyMeasured(node)) continue;
    if (const absl::Status status = tracker.Add(node); !status.ok()) {
      return Invalid(node.label(), " ", status.message());
    }
  }
  for (const Value* output : graph.outputs()) {
    if (tracker.HasOneRowForEachSample(output)) continue;
    return Invalid("the first axis of output ", Quote(output->name),
                   " is not the batch");
  }
  return absl::OkStatus();
}

}  // namespace

bool IsForOneSample(const Graph& graph) {
  return !graph.inputs().empty() &&
         std::ranges::all_of(graph.inputs(), [](const Value* input) {
           return input->declared && !input->declared->shape.empty() &&
                  input->declared->shape[0] == 1;
         });
}

absl::Status CheckBatchable(const Graph& graph,
                            std::span<const TensorDesc> inputs) {
  if (HasStages(graph)) return Invalid("some sizes depend on the data");
  // Not 1, which would hide a broadcast.
  return CheckAlike(graph, inputs, {2, 3});
}

absl::Status CheckJoinable(const Graph& graph,
                           std::span<const TensorDesc> inputs, int64_t count) {
  const int64_t own = inputs[0].shape[0];
  return CheckAlike(graph, inputs, {own, own * count});
}

}  // namespace convd
