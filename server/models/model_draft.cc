#include "server/models/model_draft.h"

#include <map>
#include <utility>

#include "common/invalid.h"
#include "common/quote.h"
#include "common/status_macros.h"
#include "graph/proto/constants.h"
#include "graph/proto/reader.h"
#include "graph/proto/tensors.h"
#include "graph/proto/writer.h"

namespace convd {
namespace {

// `files` has the model's, and then each external one.
absl::StatusOr<Graph> Import(std::vector<absl::Cord> files,
                             const v1::Onnx& onnx, const OnnxLimits& limits,
                             const std::shared_ptr<MemoryMeter>& meter) {
  // The importer counts a file from when it asks for it.
  MemoryReservation unopened_memory(meter);
  std::map<std::string, absl::Cord> unopened;
  for (int index = 0; index < onnx.external_files_size(); ++index) {
    RETURN_IF_ERROR(
        unopened_memory.Add(onnx.external_files(index).size_bytes()));
    unopened[onnx.external_files(index).location()] =
        std::move(files[index + 1]);
  }
  const auto open =
      [&](const std::string& location) -> absl::StatusOr<absl::Cord> {
    if (auto file = unopened.extract(location)) {
      unopened_memory.Release(static_cast<int64_t>(file.mapped().size()));
      return std::move(file.mapped());
    }
    return Invalid("its data is in the file ", Quote(location),
                   ", which external_files lacks: the server opens no path");
  };
  return ImportOnnx(std::move(files[0]), open, onnx, limits, meter);
}

}  // namespace

absl::StatusOr<ModelDraft> ModelDraft::Begin(v1::Graph graph) {
  // To skip a field of a later API would compute something else, silently.
  const size_t whole = graph.ByteSizeLong();
  graph.DiscardUnknownFields();
  if (graph.ByteSizeLong() != whole) {
    return absl::UnimplementedError(
        "the model has a field that this version of convd does not know");
  }
  ModelDraft draft;
  std::vector<absl::Cord> data = TakeData(graph);
  ASSIGN_OR_RETURN(draft.graph_, ReadGraph(graph));
  auto next = data.begin();
  for (const ConstantField& constant : ConstantsOf(graph)) {
    ASSIGN_OR_RETURN(TensorDesc desc,
                     FromProto(*constant.tensor, constant.name));
    RETURN_IF_ERROR(draft.parts_.Expect(constant.name, std::move(desc),
                                        std::move(*next++)));
  }
  draft.message_ = std::move(graph);
  return draft;
}

absl::StatusOr<ModelDraft> ModelDraft::Begin(v1::Onnx onnx, OnnxLimits limits) {
  ModelDraft draft;
  const auto expect = [&](std::string field, int64_t bytes) -> absl::Status {
    if (bytes < 1) {
      return Invalid(field, ".size_bytes is ", bytes, ", but must be positive");
    }
    if (bytes > limits.bytes - draft.constant_bytes()) {
      return absl::ResourceExhaustedError(absl::StrCat(
          "the ONNX files pass --max-model-bytes, which is ", limits.bytes));
    }
    return draft.parts_.Expect(std::move(field), {DataType::kUint8, {bytes}});
  };
  RETURN_IF_ERROR(expect("onnx", onnx.size_bytes()));
  for (const v1::ExternalFile& file : onnx.external_files()) {
    RETURN_IF_ERROR(expect(Quote(file.location()), file.size_bytes()));
  }
  draft.onnx_ = std::move(onnx);
  draft.onnx_limits_ = limits;
  return draft;
}

absl::StatusOr<ModelSource> ModelDraft::Finish(
    const std::shared_ptr<MemoryMeter>& meter) && {
  ASSIGN_OR_RETURN(std::vector<absl::Cord> data, std::move(parts_).Take());
  if (onnx_) {
    ASSIGN_OR_RETURN(const Graph graph,
                     Import(std::move(data), *onnx_, onnx_limits_, meter));
    return ModelSource(WriteGraph(graph));
  }
  for (absl::Cord& constant : data) {
    MemoryReservation memory(meter);
    RETURN_IF_ERROR(memory.Add(static_cast<int64_t>(constant.size())));
    constant = Metered(std::move(constant), std::move(memory));
  }
  PutData(std::move(data), message_);
  return ModelSource(std::move(message_));
}

}  // namespace convd
