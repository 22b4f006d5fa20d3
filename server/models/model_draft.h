// A model while its upload arrives.
#ifndef CONVD_SERVER_MODELS_MODEL_DRAFT_H_
#define CONVD_SERVER_MODELS_MODEL_DRAFT_H_

#include <memory>
#include <optional>

#include "absl/status/statusor.h"
#include "convd/v1/service.pb.h"
#include "graph/graph.h"
#include "graph/memory_meter.h"
#include "graph/onnx/import.h"
#include "server/models/model_source.h"
#include "server/models/upload_parts.h"

namespace convd {

// Begin, Append as needed, and Finish.
class ModelDraft {
 public:
  // Validates the descriptors.
  static absl::StatusOr<ModelDraft> Begin(v1::Graph graph);
  // For an ONNX file, which Finish imports. Until then the graph is empty, and
  // constant_bytes() is the size of the files.
  static absl::StatusOr<ModelDraft> Begin(v1::Onnx onnx, OnnxLimits limits);

  // Neither has the constants' data.
  const Graph& graph() const { return graph_; }
  const v1::Graph& graph_proto() const { return message_; }
  int64_t constant_bytes() const { return parts_.bytes(); }

  // Goes on filling the constants that came without data.
  absl::Status Append(absl::Cord chunk) {
    return parts_.Append(std::move(chunk));
  }

  // Checks that all data is there. The result's constants are on `meter`.
  absl::StatusOr<ModelSource> Finish(
      const std::shared_ptr<MemoryMeter>& meter) &&;

 private:
  ModelDraft() = default;

  std::optional<v1::Onnx> onnx_;  // Its files are the parts.
  OnnxLimits onnx_limits_;
  v1::Graph message_;
  Graph graph_;
  UploadParts parts_;
};

}  // namespace convd

#endif  // CONVD_SERVER_MODELS_MODEL_DRAFT_H_
