#include "server/cli/check.h"

#include <memory>
#include <utility>
#include <vector>

#include "absl/strings/str_format.h"
#include "common/quote.h"
#include "graph/batching.h"
#include "graph/onnx/import.h"
#include "graph/proto/writer.h"
#include "graph/shapes.h"
#include "graph/stages.h"
#include "server/base/options.h"
#include "server/models/build_model.h"

namespace convd {
namespace {

// What `convd explain` takes too.
constexpr int64_t kUsualSize = 224;

void PrintValues(std::string_view role, const std::vector<Value*>& values) {
  for (const Value* value : values) {
    absl::PrintF("%-7s %s: %s %s\n", role, Quote(value->name),
                 Name(value->type->element),
                 ToString(value->type->desc().shape));
  }
}

void PrintBatching(const Graph& graph) {
  std::vector<TensorDesc> inputs;
  for (const Value* input : graph.inputs()) {
    Shape& shape = inputs.emplace_back(*input->declared).shape;
    if (!shape.empty() && shape[0] == -1) shape[0] = 1;
    std::ranges::replace(shape, -1, kUsualSize);
  }
  absl::Status status = GraphTypes::OfRequest(graph, inputs).status();
  if (!status.ok()) {
    absl::PrintF(
        "With %d for each free size but the first, it does not run: %s\n",
        kUsualSize, status.message());
    return;
  }
  status = CheckBatchable(graph, inputs);
  absl::PrintF("Requests are %sbatched%s%s\n", status.ok() ? "" : "not ",
               status.ok() ? "." : ": ", status.message());
}

}  // namespace

absl::Status CheckModelFile(const CheckOptions& options) {
  if (options.list_operators) {
    absl::PrintF("%s", OnnxOperatorTable());
    return absl::OkStatus();
  }
  if (options.file.empty())
    return Invalid("check needs a file, or --operators");
  const Limits limits;
  const auto meter = std::make_shared<MemoryMeter>();
  ASSIGN_OR_RETURN(
      Graph imported,
      ImportOnnxFile(options.file,
                     {limits.max_model_bytes, limits.max_graph_nodes}, meter));
  ModelSource source(WriteGraph(std::exchange(imported, {})));
  ASSIGN_OR_RETURN(const ModelPtr stored,
                   BuildModel(std::move(source), {}, meter));
  const Graph& graph = stored->model->graph;
  RETURN_IF_ERROR(CheckDeclaredShapes(graph));

  absl::PrintF("%s loads: %d nodes, and %.1f MiB of constants.\n",
               Quote(options.file.string()), graph.nodes().size(),
               static_cast<double>(stored->constant_bytes) / (1 << 20));
  PrintValues("Input", graph.inputs());
  PrintValues("Output", graph.outputs());
  if (const int last = std::ranges::max(StagesOfValues(graph)); last > 0) {
    absl::PrintF("It runs in %d stages, since some sizes depend on the data.\n",
                 last + 1);
  }
  PrintBatching(graph);
  return absl::OkStatus();
}

}  // namespace convd
