// Reads a file's tensors and attributes to the host, within its limits.
#ifndef CONVD_GRAPH_ONNX_TENSOR_READER_H_
#define CONVD_GRAPH_ONNX_TENSOR_READER_H_

#include <map>
#include <memory>
#include <string>
#include <utility>

#include "graph/onnx/import.h"
#include "graph/onnx/onnx_node.h"
#include "graph/onnx/parsed_file.h"

namespace convd::importer {

class TensorReader {
 public:
  // ParsedFile holds the data of the main graph's tensors. Those of a function
  // or a branch have their own, and may be read more than once.
  enum class Place : uint8_t { kMainGraph, kNested };

  TensorReader(ParsedFile& file, const ExternalFiles& files, GraphBuilder& g,
               int64_t most_bytes, std::shared_ptr<MemoryMeter> meter)
      : file_(file),
        files_(files),
        g_(g),
        tensor_bytes_left_(most_bytes),
        meter_(std::move(meter)),
        opened_memory_(meter_) {}

  absl::StatusOr<Tensor> Read(const onnx::TensorProto& tensor, Place place);
  absl::StatusOr<OnnxAttribute> Read(const onnx::AttributeProto& proto,
                                     Place place);

  // Frees the external files, once no tensor is left in them.
  void CloseFiles();

 private:
  absl::StatusOr<absl::Cord> ReadExternal(const onnx::TensorProto& tensor,
                                          int64_t bytes);

  ParsedFile& file_;
  const ExternalFiles& files_;
  GraphBuilder& g_;
  int64_t tensor_bytes_left_;
  const std::shared_ptr<MemoryMeter> meter_;
  std::map<std::string, absl::Cord> opened_;
  MemoryReservation opened_memory_;
};

}  // namespace convd::importer

#endif  // CONVD_GRAPH_ONNX_TENSOR_READER_H_
