// Puts a model together from an upload.
#ifndef CONVD_SERVER_MODELS_MODEL_DRAFT_H_
#define CONVD_SERVER_MODELS_MODEL_DRAFT_H_

#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "absl/status/statusor.h"
#include "absl/strings/cord.h"
#include "common/model.h"
#include "convd/ipc/v1/ipc.pb.h"
#include "convd/v1/model.pb.h"
#include "convd/v1/service.pb.h"
#include "server/models/stored_model.h"
#include "server/onnx/import.h"

namespace convd {

// An error unless `data` has the length that `desc` gives it.
absl::Status CheckDataLength(const absl::Cord& data, const TensorDesc& desc,
                             std::string_view field);

// A model on its way in: Begin, Append as needed, Seal, then Build unless the
// id is known already. Of a single layer, only Build copies tensor data.
// Seal and Build ask `admit` before they allocate. A large model needs room for
// about two copies of its constants.
class ModelDraft {
 public:
  // Validates the descriptors.
  static absl::StatusOr<ModelDraft> Begin(v1::Graph graph);
  // For an ONNX file, which Seal imports. Until then the graph is empty, and
  // constant_bytes() is the size of the files.
  static absl::StatusOr<ModelDraft> Begin(v1::Onnx onnx, OnnxLimits limits);

  const Graph& graph() const { return graph_; }
  const v1::Graph& graph_proto() const { return manifest_.graph(); }
  int64_t constant_bytes() const { return constant_bytes_; }

  // Goes on filling the constants that came without data.
  absl::Status Append(absl::Cord chunk);
  // Checks that all data is there, folds the graph, and returns the model's id.
  absl::StatusOr<std::string> Seal(const AdmitMemory& admit = AdmitAnyMemory);
  // Moves the constants to shared memory, and validates their values.
  absl::StatusOr<ModelPtr> Build(const AdmitMemory& admit = AdmitAnyMemory);

 private:
  struct Part {
    std::string field;
    TensorDesc desc;
    absl::Cord data;
  };

  ModelDraft() = default;

  // These move the data out of the parts, so that it can be freed early.
  absl::StatusOr<v1::Graph> Import(const AdmitMemory& admit);
  v1::Graph TakeGraphWithData();

  std::optional<v1::Onnx> onnx_;  // Its files are the parts.
  OnnxLimits onnx_limits_;
  ipc::v1::Model manifest_;
  Graph graph_;
  std::vector<Part> parts_;
  size_t filling_ = 0;
  int64_t constant_bytes_ = 0;
  ExtentPlanner extents_;
};

}  // namespace convd

#endif  // CONVD_SERVER_MODELS_MODEL_DRAFT_H_
