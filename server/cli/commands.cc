#include "server/cli/commands.h"

#include <algorithm>
#include <utility>

#include "absl/strings/str_format.h"
#include "absl/strings/str_join.h"
#include "common/status_macros.h"
#include "graph/ops/constant.h"
#include "graph/ops/layer.h"
#include "graph/printer.h"
#include "graph/proto/reader.h"
#include "graph/proto/tensors.h"
#include "graph/shapes.h"
#include "server/cli/output.h"
#include "server/cli/remote.h"
#include "server/cli/trace.h"
#include "server/models/sample_inputs.h"
#include "server/rest/response_body.h"

namespace convd {
namespace {

using Names = google::protobuf::RepeatedPtrField<std::string>;

// The model that has this name now, even if it is replaced during the command.
absl::StatusOr<client::Model> FindModel(const client::Client& client,
                                        const std::string& name) {
  ASSIGN_OR_RETURN(const client::Model named, client.GetModel(name));
  return client.ById(named.info());
}

// "input float32 [-1, 3, 224, 224]", as far as the model declares it.
std::string Signature(
    const Names& names,
    const google::protobuf::RepeatedPtrField<v1::Tensor>& types) {
  TableRow parts(names.begin(), names.end());
  for (const v1::Tensor& type : types) {
    const auto part = std::ranges::find(parts, type.name());
    if (part == parts.end()) continue;
    *part += " " + Text({FindType(&TypeTraits::api_number, int{type.dtype()})
                             .value_or(DataType{}),
                         {type.shape().begin(), type.shape().end()}});
  }
  return absl::StrJoin(parts, ", ");
}

void PrintNodes(const Graph& graph, const GraphTypes& types,
                const v1::ExplainResponse& plan) {
  std::vector<TableRow> rows = {
      {"NODE", "DOES", "OUTPUT", "ALGORITHM", "MEMORY", "TIME"}};
  for (const Value* input : graph.inputs()) {
    rows.push_back({input->name, "input", Text(types[input].desc())});
  }
  double total_us = 0;
  for (const Node& node : graph.nodes()) {
    if (node.As<op::Constant>() != nullptr) continue;
    const v1::Candidate& chosen = plan.nodes(node.id).candidates(0);
    const bool is_layer = node.As<op::Layer>() != nullptr;
    const bool measured = chosen.measured_us() > 0;
    const double us = measured ? chosen.measured_us() : chosen.estimated_us();
    total_us += us;
    rows.push_back(
        {node.output()->name, Describe(node), Text(types[node.output()].desc()),
         is_layer ? chosen.algorithm() : chosen.variant(),
         is_layer ? Bytes(chosen.memory_bytes()) : "",
         us > 0 ? absl::StrFormat("%s%.1f us", measured ? "" : "~", us) : ""});
  }
  PrintTable(std::move(rows));
  absl::PrintF(
      "\n%d launches, %.1f us on %s (~ is an estimate; `convd tune` measures "
      "them)\n"
      "memory: %s prepared weights, %s scratch, %s input and output\n",
      LaunchesOf(plan), total_us, plan.device(), Bytes(plan.prepared_bytes()),
      Bytes(plan.scratch_bytes()), Bytes(plan.io_bytes()));
  if (!plan.not_batched_reason().empty()) {
    absl::PrintF("not batched: %s\n", plan.not_batched_reason());
  }
}

void PrintProfile(const v1::Profile& profile) {
  std::vector<TableRow> rows = {{"KERNEL", "TIME"}};
  for (const v1::KernelTime& kernel : profile.kernels()) {
    rows.push_back(
        {kernel.name(), absl::StrFormat("%.1f us", kernel.device_us())});
  }
  absl::PrintF("\n");
  PrintTable(std::move(rows));
  absl::PrintF("\n%.1f us measured for a whole run\n", profile.device_us());
}

absl::Status PrintModelsOf(const client::Client& client, bool json) {
  constexpr size_t kIdDigits = 12;
  std::vector<TableRow> rows = {{"NAME", "ID", "WEIGHTS", "INPUTS", "OUTPUTS"}};
  ASSIGN_OR_RETURN(const auto models, client.ListModels());
  if (json) {
    v1::ListModelsResponse all;
    all.mutable_models()->Assign(models.begin(), models.end());
    return PrintLine(ToJson(all));
  }
  for (const v1::Model& model : models) {
    const v1::Graph& graph = model.graph();
    rows.push_back({model.name(), model.id().substr(0, kIdDigits),
                    Bytes(model.constant_bytes()),
                    Signature(graph.inputs(), graph.input_types()),
                    Signature(graph.outputs(), graph.output_types())});
  }
  PrintTable(std::move(rows));
  return absl::OkStatus();
}

absl::Status ExplainWith(const client::Client& client,
                         const ExplainOptions& options) {
  ASSIGN_OR_RETURN(const auto model, FindModel(client, options.model));
  ASSIGN_OR_RETURN(const Graph graph, ReadGraph(model.info().graph()));
  ASSIGN_OR_RETURN(const auto inputs,
                   InputsFor(graph, options.shapes, options.dtype));
  ASSIGN_OR_RETURN(const auto types, GraphTypes::OfRequest(graph, inputs));
  client::Tensors tensors;
  tensors.reserve(inputs.size());
  for (const TensorDesc& input : inputs) tensors.push_back(ToProto(input));
  ASSIGN_OR_RETURN(const auto plan, model.Explain(tensors));
  if (options.remote.json) return PrintLine(ToJson(plan));
  PrintNodes(graph, types, plan);
  if (!options.profile && options.trace.empty()) return absl::OkStatus();

  v1::RunOptions profiling;
  profiling.set_profile(true);
  profiling.set_device(plan.device());
  for (size_t index = 0; index < inputs.size(); ++index) {
    ASSIGN_OR_RETURN(tensors[index], RandomTensor(inputs[index]));
  }
  ASSIGN_OR_RETURN(const auto response, model.Run(tensors, profiling));
  PrintProfile(response.report().profile());
  if (options.trace.empty()) return absl::OkStatus();

  // A profile may move the shape to a better plan.
  ASSIGN_OR_RETURN(const auto profiled, model.Explain(tensors, plan.device()));
  ASSIGN_OR_RETURN(const std::string trace,
                   TraceOf(profiled, response.report().profile()));
  return WriteFile(options.trace, {absl::Cord(trace)});
}

}  // namespace

absl::Status PrintModels(const Remote& remote) {
  return WithClient(remote, [&](const client::Client& client) {
    return PrintModelsOf(client, remote.json);
  });
}

absl::Status PrintExplanation(const ExplainOptions& options) {
  return WithClient(options.remote, [&](const client::Client& client) {
    return ExplainWith(client, options);
  });
}

}  // namespace convd
