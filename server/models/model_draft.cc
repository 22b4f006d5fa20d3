#include "server/models/model_draft.h"

#include <algorithm>
#include <map>
#include <utility>

#include "absl/strings/str_cat.h"
#include "common/invalid.h"
#include "common/sha256.h"
#include "common/status_macros.h"
#include "common/validate.h"
#include "common/wire/descriptors.h"
#include "server/fold/fold.h"

namespace convd {

absl::Status CheckDataLength(const absl::Cord& data, const TensorDesc& desc,
                             std::string_view field) {
  if (std::cmp_equal(data.size(), desc.bytes())) return absl::OkStatus();
  return absl::InvalidArgumentError(absl::StrCat(
      field, ".data has ", data.size(), " bytes, but ", Name(desc.type), " ",
      ToString(desc.shape), " needs ", desc.bytes()));
}

absl::StatusOr<ModelDraft> ModelDraft::Begin(v1::Graph graph) {
  // To skip a field of a later API would compute something else, silently.
  const size_t whole = graph.ByteSizeLong();
  graph.DiscardUnknownFields();
  if (graph.ByteSizeLong() != whole) {
    return absl::UnimplementedError(
        "the model has a field that this version of convd does not know");
  }
  ModelDraft draft;
  ASSIGN_OR_RETURN(draft.graph_, FromProto(graph));
  for (const ConstantField& constant : ConstantsOf(graph)) {
    Part& part = draft.parts_.emplace_back();
    part.field = graph.nodes_size() == 1 ? std::string(constant.name)
                                         : absl::StrCat("nodes[", constant.node,
                                                        "]: ", constant.name);
    ASSIGN_OR_RETURN(part.desc, FromProto(*constant.tensor, part.field));
    part.data = constant.tensor->data();
    constant.tensor->clear_data();
    if (!part.data.empty()) {
      RETURN_IF_ERROR(CheckDataLength(part.data, part.desc, part.field));
    }
    draft.constant_bytes_ += part.desc.bytes();
  }
  *draft.manifest_.mutable_graph() = std::move(graph);
  return draft;
}

absl::StatusOr<ModelDraft> ModelDraft::Begin(v1::Onnx onnx, OnnxLimits limits) {
  ModelDraft draft;
  const auto expect = [&](std::string field, int64_t bytes) -> absl::Status {
    if (bytes < 1) {
      return Invalid(field, ".size_bytes is ", bytes, ", but must be positive");
    }
    if (bytes > limits.bytes - draft.constant_bytes_) {
      return absl::ResourceExhaustedError(absl::StrCat(
          "the ONNX files pass --max-model-bytes, which is ", limits.bytes));
    }
    draft.parts_.push_back({std::move(field), {DataType::kUint8, {bytes}}});
    draft.constant_bytes_ += bytes;
    return absl::OkStatus();
  };
  RETURN_IF_ERROR(expect("onnx", onnx.size_bytes()));
  for (const v1::ExternalFile& file : onnx.external_files()) {
    RETURN_IF_ERROR(expect(Quote(file.location()), file.size_bytes()));
  }
  draft.onnx_ = std::move(onnx);
  draft.onnx_limits_ = limits;
  return draft;
}

absl::StatusOr<v1::Graph> ModelDraft::Import(const AdmitMemory& admit) {
  std::map<std::string, absl::Cord> files;
  for (int index = 0; index < onnx_->external_files_size(); ++index) {
    files[onnx_->external_files(index).location()] =
        std::move(parts_[index + 1].data);
  }
  // The importer counts a file from when it asks for it.
  int64_t unopened_bytes = constant_bytes_ - parts_[0].desc.bytes();
  const auto open =
      [&](const std::string& location) -> absl::StatusOr<absl::Cord> {
    if (auto file = files.extract(location)) {
      unopened_bytes -= static_cast<int64_t>(file.mapped().size());
      return std::move(file.mapped());
    }
    return Invalid("its data is in the file ", Quote(location),
                   ", which external_files lacks: the server opens no path");
  };
  return ImportOnnx(
      std::move(parts_[0].data), open, *onnx_, onnx_limits_,
      [&](int64_t bytes) { return admit(bytes + unopened_bytes); });
}

v1::Graph ModelDraft::TakeGraphWithData() {
  v1::Graph graph = graph_proto();
  auto part = parts_.begin();
  for (const ConstantField& constant : ConstantsOf(graph)) {
    constant.tensor->set_data(std::exchange((part++)->data, {}));
  }
  return graph;
}

absl::Status ModelDraft::Append(absl::Cord chunk) {
  while (!chunk.empty()) {
    if (filling_ == parts_.size()) {
      return absl::InvalidArgumentError(
          absl::StrCat("chunk goes past the ", constant_bytes_,
                       " bytes of the model's constants"));
    }
    Part& part = parts_[filling_];
    const size_t missing = part.desc.bytes() - part.data.size();
    const size_t taken = std::min(missing, chunk.size());
    part.data.Append(chunk.Subcord(0, taken));
    chunk.RemovePrefix(taken);
    if (taken == missing) ++filling_;
  }
  return absl::OkStatus();
}

absl::StatusOr<std::string> ModelDraft::Seal(const AdmitMemory& admit) {
  for (const Part& part : parts_) {
    RETURN_IF_ERROR(CheckDataLength(part.data, part.desc, part.field));
  }
  if (onnx_ || graph_.nodes.size() > 1 || graph_proto().compute_float16()) {
    if (onnx_) {
      ASSIGN_OR_RETURN(v1::Graph imported, Import(admit));
      ASSIGN_OR_RETURN(*this, Begin(std::move(imported)));
    }
    RETURN_IF_ERROR(admit(constant_bytes_ + FoldingBytes(graph_)));
    v1::Graph graph = TakeGraphWithData();
    RETURN_IF_ERROR(Fold(graph));
    ASSIGN_OR_RETURN(*this, Begin(std::move(graph)));
  }
  // The graph has no map and no unknown field, so equal graphs serialize alike.
  absl::Cord content(Sha256Hex(graph_proto().SerializeAsCord()));
  for (const Part& part : parts_) {
    ipc::v1::Constant& constant = *manifest_.add_constants();
    *constant.mutable_extent() = extents_.Add(part.desc.bytes());
    constant.set_digest(Sha256Hex(part.data));
    content.Append(constant.digest());
  }
  manifest_.set_id(Sha256Hex(content));
  return manifest_.id();
}

absl::StatusOr<ModelPtr> ModelDraft::Build(const AdmitMemory& admit) {
  RETURN_IF_ERROR(admit(constant_bytes_ + extents_.total_bytes()));
  // A model may have no constant, but a mapping cannot be empty.
  ASSIGN_OR_RETURN(const auto memory, SharedMemory::Create(std::max<int64_t>(
                                          extents_.total_bytes(), 1)));
  for (int index = 0; index < manifest_.constants_size(); ++index) {
    memory->Write(manifest_.constants(index).extent(), parts_[index].data);
  }
  parts_.clear();
  ASSIGN_OR_RETURN(auto model, AssembleModel(manifest_, memory));
  RETURN_IF_ERROR(ValidateModel(*model));
  ipc::v1::Lend terms;
  *terms.mutable_model() = manifest_;
  return ModelPtr(new StoredModel{
      .region = SharedRegion(memory, std::move(terms)),
      .model = std::move(model),
      .constant_bytes = constant_bytes_,
      .host_bytes = extents_.total_bytes() +
                    static_cast<int64_t>(manifest_.ByteSizeLong())});
}

}  // namespace convd
