// An ONNX file as messages, with its weights left where they arrived.
#ifndef CONVD_GRAPH_ONNX_PARSED_FILE_H_
#define CONVD_GRAPH_ONNX_PARSED_FILE_H_

#include <cstdint>
#include <memory>
#include <vector>

#include "absl/status/statusor.h"
#include "absl/strings/cord.h"
#include "google/protobuf/arena.h"
#include "graph/memory_meter.h"
#include "onnx/onnx_pb.h"

namespace convd::importer {

// Protobuf would copy all the weights, and keep the copy as long as the
// messages. So the data of initializers and of tensor attributes is cut out of
// the file before it is parsed, and can be freed one tensor at a time.
class ParsedFile {
 public:
  explicit ParsedFile(std::shared_ptr<MemoryMeter> meter);

  // Call it once.
  absl::Status Parse(absl::Cord file);

  onnx::ModelProto& model() { return *model_; }

  // Hands over the bytes of a tensor's raw_data or float_data. The message's
  // own raw_data is only their index.
  absl::Cord TakeData(const onnx::TensorProto& tensor);

 private:
  enum class Kind { kModel, kGraph, kNode, kAttribute, kTensor, kData, kOther };

  // What the field with this tag holds, in a message of kind `parent`.
  static Kind KindOfField(Kind parent, uint32_t tag);
  // Returns the encoded `message` without its tensors' data, which goes to
  // `data_`.
  absl::StatusOr<absl::Cord> CutOutData(const absl::Cord& message, Kind kind);

  MemoryReservation memory_;
  google::protobuf::Arena arena_;
  onnx::ModelProto* model_;
  std::vector<absl::Cord> data_;
};

}  // namespace convd::importer

#endif  // CONVD_GRAPH_ONNX_PARSED_FILE_H_
