#include "server/cli/commands.h"

#include <algorithm>
#include <cerrno>
#include <filesystem>
#include <fstream>
#include <string_view>
#include <utility>

#include "absl/strings/escaping.h"
#include "absl/strings/match.h"
#include "absl/strings/str_format.h"
#include "absl/strings/str_join.h"
#include "common/invalid.h"
#include "common/numbers.h"
#include "common/quote.h"
#include "common/read_file.h"
#include "common/status_macros.h"
#include "graph/ops/constant.h"
#include "graph/ops/layer.h"
#include "graph/printer.h"
#include "graph/proto/reader.h"
#include "graph/proto/tensors.h"
#include "graph/shapes.h"
#include "server/cli/npy.h"
#include "server/cli/remote.h"
#include "server/cli/requests.h"
#include "server/cli/trace.h"

namespace convd {
namespace {

using TableRow = std::vector<std::string>;
using Names = google::protobuf::RepeatedPtrField<std::string>;

// The model that has this name now, even if it is replaced during the command.
absl::StatusOr<client::Model> FindModel(const client::Client& client,
                                        const std::string& name) {
  ASSIGN_OR_RETURN(const client::Model named, client.GetModel(name));
  return client.ById(named.info());
}

// Names come from models, and must not drive the terminal.
void PrintTable(std::vector<TableRow> rows) {
  std::vector<size_t> widths(rows[0].size());
  for (TableRow& row : rows) {
    for (size_t column = 0; column < row.size(); ++column) {
      row[column] = absl::Utf8SafeCEscape(row[column]);
      widths[column] = std::max(widths[column], row[column].size());
    }
  }
  for (const TableRow& row : rows) {
    std::string line;
    for (size_t column = 0; column < row.size(); ++column) {
      absl::StrAppendFormat(&line, "%-*s", widths[column] + 2, row[column]);
    }
    absl::PrintF("%s\n", line.substr(0, line.find_last_not_of(' ') + 1));
  }
}

std::string Bytes(int64_t count) {
  const bool large = count >= 1 << 20;
  return absl::StrFormat("%.1f %s",
                         static_cast<double>(count) / (large ? 1 << 20 : 1024),
                         large ? "MiB" : "KiB");
}

std::string Text(const TensorDesc& desc) {
  return absl::StrCat(Name(desc.type), " ", ToString(desc.shape));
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

// The tensor that argument `index` means, by its place in `names`, and its
// file.
absl::StatusOr<std::pair<int, std::string>> FileFor(
    const std::vector<std::string>& arguments, int index, const Names& names) {
  const std::string& argument = arguments[index];
  for (int place = 0; place < names.size(); ++place) {
    if (argument.starts_with(names[place] + "=")) {
      return std::pair{place, argument.substr(names[place].size() + 1)};
    }
  }
  if (index < names.size()) return std::pair{index, argument};
  return Invalid(Quote(argument), " is one file too many for ",
                 Quote(absl::StrJoin(names, ", ")));
}

// Other programs would take NPY bytes in "out.png" for a damaged image.
absl::Status CheckOutputName(const std::string& path) {
  const std::string extension = std::filesystem::path(path).extension();
  if (extension.empty() || absl::EqualsIgnoreCase(extension, ".npy")) {
    return absl::OkStatus();
  }
  return Invalid("--output is ", Quote(path),
                 ", but `convd run` writes only NumPy's format: end the name "
                 "with .npy");
}

absl::Status Write(const std::string& path,
                   std::initializer_list<absl::Cord> parts) {
  std::ofstream file(path, std::ios::binary);
  for (const absl::Cord& part : parts) file << part;
  file.close();
  return file ? absl::OkStatus()
              : absl::ErrnoToStatus(errno, "cannot write " + Quote(path));
}

// Unlike an input, an output may be empty.
absl::StatusOr<TensorDesc> DescOfOutput(v1::Tensor tensor) {
  const Shape shape(tensor.shape().begin(), tensor.shape().end());
  std::ranges::replace(*tensor.mutable_shape(), 0, 1);
  ASSIGN_OR_RETURN(const TensorDesc filled, FromProto(tensor, "output"));
  return TensorDesc{filled.type, shape};
}

absl::StatusOr<TableRow> Summary(const v1::Tensor& tensor) {
  constexpr int64_t kShown = 6;
  ASSIGN_OR_RETURN(const TensorDesc desc, DescOfOutput(tensor));
  const std::string data(tensor.data().Subcord(0, kShown * SizeOf(desc.type)));
  std::string values;
  for (int64_t i = 0; i < std::ssize(data) / SizeOf(desc.type); ++i) {
    absl::StrAppend(&values, NumberAt(data, desc.type, i), " ");
  }
  return TableRow{tensor.name(), Text(desc),
                  desc.elements() > kShown ? values + "..." : values};
}

absl::Status PrintModelsOf(const client::Client& client) {
  constexpr size_t kIdDigits = 12;
  std::vector<TableRow> rows = {{"NAME", "ID", "WEIGHTS", "INPUTS", "OUTPUTS"}};
  ASSIGN_OR_RETURN(const auto models, client.ListModels());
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
  return Write(options.trace, {absl::Cord(trace)});
}

absl::Status RunWith(const client::Client& client,
                     const RunFilesOptions& options) {
  ASSIGN_OR_RETURN(const auto model, FindModel(client, options.model));
  const v1::Graph& graph = model.info().graph();
  std::vector<std::pair<int, std::string>> output_files;
  for (int index = 0; index < std::ssize(options.outputs); ++index) {
    ASSIGN_OR_RETURN(output_files.emplace_back(),
                     FileFor(options.outputs, index, graph.outputs()));
    RETURN_IF_ERROR(CheckOutputName(output_files.back().second));
  }
  client::Tensors inputs;
  for (int index = 0; index < std::ssize(options.inputs); ++index) {
    ASSIGN_OR_RETURN(const auto file,
                     FileFor(options.inputs, index, graph.inputs()));
    ASSIGN_OR_RETURN(const std::string bytes, ReadFile(file.second));
    absl::StatusOr<Array> array = ParseNpy(bytes);
    if (!array.ok()) {
      return Invalid(Quote(file.second), ": ", array.status().message());
    }
    v1::Tensor& input = inputs.emplace_back(ToProto(array->desc));
    input.set_name(graph.inputs(file.first));
    input.set_data(absl::Cord(std::move(array->data)));
  }
  ASSIGN_OR_RETURN(const auto outputs, model.Run(std::move(inputs)));
  for (const auto& [output, path] : output_files) {
    const v1::Tensor& tensor = outputs[output];
    ASSIGN_OR_RETURN(const TensorDesc desc, DescOfOutput(tensor));
    RETURN_IF_ERROR(Write(path, {absl::Cord(NpyHeader(desc)), tensor.data()}));
  }
  std::vector<TableRow> rows = {{"OUTPUT", "TYPE", "VALUES"}};
  for (const v1::Tensor& output : outputs) {
    ASSIGN_OR_RETURN(rows.emplace_back(), Summary(output));
  }
  PrintTable(std::move(rows));
  return absl::OkStatus();
}

}  // namespace

absl::Status PrintModels(const Remote& remote) {
  return WithClient(remote, PrintModelsOf);
}

absl::Status PrintExplanation(const ExplainOptions& options) {
  return WithClient(options.remote, [&](const client::Client& client) {
    return ExplainWith(client, options);
  });
}

absl::Status RunFiles(const RunFilesOptions& options) {
  return WithClient(options.remote, [&](const client::Client& client) {
    return RunWith(client, options);
  });
}

}  // namespace convd
