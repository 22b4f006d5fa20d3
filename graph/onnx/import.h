// From an ONNX file to a graph. docs/models.md lists what is supported.
#ifndef CONVD_GRAPH_ONNX_IMPORT_H_
#define CONVD_GRAPH_ONNX_IMPORT_H_

#include <cstdint>
#include <filesystem>
#include <functional>
#include <string>

#include "absl/status/statusor.h"
#include "absl/strings/cord.h"
#include "convd/v1/service.pb.h"
#include "graph/graph.h"
#include "graph/memory_meter.h"

namespace convd {

struct OnnxLimits {
  int64_t bytes = 0;  // --max-model-bytes
  int64_t nodes = 0;  // --max-graph-nodes
};

// Gives the content of an external file, from the location in the model. It is
// called once for each location.
using ExternalFiles =
    std::function<absl::StatusOr<absl::Cord>(const std::string&)>;

// The graph has its constants' data. An error has a line for each reason to
// refuse the model.
//
// `meter` counts the graph's constants, `model`, and the external files that
// were asked for. Those are freed as they are read, if the caller keeps no
// copy.
absl::StatusOr<Graph> ImportOnnx(absl::Cord model, const ExternalFiles& files,
                                 const v1::Onnx& options,
                                 const OnnxLimits& limits,
                                 const std::shared_ptr<MemoryMeter>& meter);

// Reads external files too, but none outside the model's folder.
absl::StatusOr<Graph> ImportOnnxFile(const std::filesystem::path& path,
                                     const OnnxLimits& limits,
                                     const std::shared_ptr<MemoryMeter>& meter,
                                     const v1::Onnx& options = {});

// The operators that are supported, as a Markdown table.
std::string OnnxOperatorTable();

}  // namespace convd

#endif  // CONVD_GRAPH_ONNX_IMPORT_H_
