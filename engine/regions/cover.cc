#include "engine/regions/cover.h"

#include <algorithm>
#include <utility>

#include "absl/strings/str_cat.h"
#include "common/status_macros.h"
#include "engine/plan/direction.h"
#include "engine/plan/verify.h"
#include "engine/regions/lowerings.h"
#include "engine/regions/precompute.h"
#include "graph/batching.h"
#include "graph/reads.h"
#include "graph/shapes.h"
#include "graph/stages.h"

namespace convd {
namespace {

// A node may iterate, so the limit on nodes does not bound the work of
// planning.
constexpr size_t kMostRegions = 1 << 16;

// Whether the graph's NCHW convolutions run in NHWC. It is the faster layout,
// and the one in which fully connected layers take tokens. Converting to it
// pays only in a graph of several layers.
bool RunsChannelsLast(const Graph& graph) {
  int convolutions = 0;
  int layers = 0;
  for (const Node& node : graph.nodes()) {
    const auto* layer = node.As<op::Layer>();
    layers += layer != nullptr ? 1 : 0;
    convolutions += layer != nullptr && layer->convolution() != nullptr ? 1 : 0;
  }
  return convolutions > 1 || (convolutions == 1 && layers > 4);
}

// Puts a value in the buffer of the graph's output `index`: the one that it is
// in, if that will do.
LazyTensor Deliver(NodeBuilder& build, const LazyTensor& tensor,
                   int64_t index) {
  const TensorDesc desc{tensor.type, tensor.shape};
  const Order order = RowMajor(tensor.rank());
  const Buffer output = {Role::kOutput, desc.bytes(), static_cast<int>(index)};
  if (output.bytes == 0) return Allocate(build.values(), desc, order, output);
  const LazyTensor dense = build.Dense(tensor, order);
  Buffer& buffer = build.values().buffers[dense.view().buffer];
  if (buffer.role == Role::kScratch && buffer.bytes == output.bytes) {
    buffer = output;
  } else {
    build.Write(dense, Allocate(build.values(), desc, order, output).view());
  }
  // Later nodes are better off with the layout that it had.
  return tensor.pending() ? dense : tensor;
}

// The outputs of the builder's node.
absl::StatusOr<std::vector<LazyTensor>> LowerNode(NodeBuilder& build) {
  const Node& node = build.node();
  const auto is_empty = [](const Shape& shape) {
    return std::ranges::count(shape, 0) > 0;
  };
  bool reads_empty = false;
  for (size_t i = 0; i < node.inputs.size(); ++i)
    reads_empty = reads_empty || is_empty(build.input(i).shape);
  std::vector<LazyTensor> results(node.outputs.size());
  const bool gives_nothing =
      results.size() == 1 ? is_empty(build.output().shape) : reads_empty;
  if (!gives_nothing && reads_empty) {
    ASSIGN_OR_RETURN(results[0], LowerWithEmptyInput(build));
  } else if (!gives_nothing) {
    results = FindLowering(node.op->type())->lower(build);
  }
  for (size_t i = 0; i < results.size(); ++i) {
    const TensorDesc& desc = build.output(i);
    if (is_empty(desc.shape))
      results[i] = build.Allocate(desc, RowMajor(desc.shape.size()));
  }
  return results;
}

// A shape of ordinary size for a layer, by its number of spatial axes.
Problem TypicalProblem(const Layer& layer) {
  constexpr std::array<Dims, 4> kOutputs = {
      {{1, 1, 1}, {1, 1, 4096}, {1, 64, 64}, {16, 16, 16}}};
  Problem problem = ProblemOf(layer);
  problem.type = problem.weight_type;
  problem.output = kOutputs[FilterShapeOf(layer).rank];
  for (int axis = kDepth; axis <= kWidth; ++axis) {
    // As with padding "same", so that no dilation makes the input large.
    problem.input[axis] =
        CeilDiv((problem.output[axis] - 1) * problem.stride[axis] + 1,
                problem.upsample[axis]);
    problem.pad[axis] = (problem.window(axis) - 1) / 2;
  }
  return problem;
}

// The problems that a layer meets at one input shape or another.
std::vector<Problem> TypicalProblems(const Node& node, bool channels_last) {
  Problem problem = TypicalProblem(*node.As<op::Layer>());
  if (channels_last) problem.layout = Layout::kNhwc;
  if (node.inputs.size() == 1) return {problem};
  std::vector<Problem> problems = {problem, problem};
  problems[0].residual = true;
  problems[0].add_after_activation = node.As<op::Layer>()->adds_last();
  // The other is for when the residual widens the output.
  if (!problems[0].add_after_activation) problems[1].activation = {};
  return problems;
}

}  // namespace

absl::StatusOr<Covering> Cover(const Graph& graph,
                               std::span<const TensorDesc> inputs) {
  ASSIGN_OR_RETURN(const GraphTypes types,
                   IsForOneSample(graph)
                       ? GraphTypes::OfAny(graph, inputs)
                       : GraphTypes::OfRequest(graph, inputs));
  const bool channels_last = RunsChannelsLast(graph);
  Covering covering;
  const Reads reads(graph);
  Placement placement(graph, types);
  std::vector<LazyTensor> tensors(graph.value_count());
  for (int index = 0; index < std::ssize(inputs); ++index) {
    const int id = graph.inputs()[index]->id;
    tensors[id] = Allocate(covering.values, inputs[index],
                           RowMajor(inputs[index].shape.size()),
                           {.role = Role::kInput, .index = index});
    // One that is only measured needs no room.
    if (reads.CountOf(graph.inputs()[index]) == 0)
      covering.values.buffers.back().bytes = 0;
  }
  const std::vector<int> stages = StagesOfValues(graph);
  for (const Node& node : graph.nodes()) {
    if (stages[node.output()->id] > 0) continue;
    std::vector<TensorDesc> descs;
    descs.reserve(node.outputs.size());
    for (const Value* output : node.outputs)
      descs.push_back(types[output].desc());
    covering.outputs[&node] = descs[0];
    if (reads.IsOnlyMeasured(node)) continue;
    NodeBuilder build({node, types.OperandsOf(node), std::move(descs), tensors,
                       types, placement, channels_last},
                      covering);
    absl::StatusOr<std::vector<LazyTensor>> results = LowerNode(build);
    RETURN_IF_ERROR(InNode(graph, node, results.status()));
    if (covering.regions.size() > kMostRegions) {
      return absl::ResourceExhaustedError(absl::StrCat(
          "the graph takes more than ", kMostRegions, " steps on the device"));
    }
    for (size_t index = 0; index < results->size(); ++index) {
      const Value* value = node.outputs[index];
      LazyTensor& tensor = tensors[value->id] = std::move((*results)[index]);
      if (tensor.pending()) {
        if (auto place =
                placement.Claim(value, tensor.order(), covering.values)) {
          build.Write(tensor, place->view());
          tensor = *std::move(place);
        }
      }
      if (value->is_output) {
        tensor = Deliver(build, tensor,
                         std::ranges::find(graph.outputs(), value) -
                             graph.outputs().begin());
      }
      if (reads.CountOf(value) > 1) tensor = build.Settled(tensor);
    }
  }
  covering.precomputed = FindPrecomputed(covering);
  return covering;
}

absl::StatusOr<Plan> Link(const Covering& covering, std::vector<Plan> plans,
                          const DeviceInfo& device) {
  Plan plan = covering.values;
  AddPrecomputed(covering, plans, plan);
  for (size_t index = 0; index < plans.size(); ++index) {
    if (covering.precomputed.regions.contains(index)) continue;
    const Region& region = covering.regions[index];
    plans[index].UseConstantsOf(region.nodes[0]->id);
    plan.Splice(plans[index], region.inputs[0], region.output,
                {region.inputs.begin() + 1, region.inputs.end()});
  }
  // The GLES dialect has no such order, and it was measured only on NVIDIA.
  if (device.ptx_target > 0) AlternateDirections(plan);
  RETURN_IF_ERROR(Verify(plan, device));
  return plan;
}

Covering CoverForAnyShape(const Graph& graph) {
  Covering covering;
  const bool channels_last = RunsChannelsLast(graph);
  const Node& first = graph.nodes().front();
  if (graph.nodes().size() > 1 || first.As<op::Layer>() == nullptr ||
      first.inputs.size() > 1) {
    covering.regions.push_back({{&first}, MapProblem().sample().workload});
  }
  for (const Node& node : graph.nodes()) {
    if (const auto* constant = node.As<op::Constant>()) {
      Upload(covering.values, constant->tensor.desc, node);
    } else if (const auto* layer = node.As<op::Layer>()) {
      for (const Problem& problem : TypicalProblems(node, channels_last)) {
        covering.regions.push_back(
            {{&node}, problem, {}, {}, layer->algorithm});
      }
    }
    for (const Workload& kind : FindLowering(node.op->type())->kernels(node)) {
      covering.regions.push_back({{&node}, kind.sample().workload});
    }
  }
  return covering;
}

}  // namespace convd
