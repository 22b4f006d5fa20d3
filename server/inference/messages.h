// Converts between the Open Inference Protocol's requests and replies, and
// convd's.
#ifndef CONVD_SERVER_INFERENCE_MESSAGES_H_
#define CONVD_SERVER_INFERENCE_MESSAGES_H_

#include <cstdint>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "convd/v1/service.pb.h"
#include "inference/inference.pb.h"
#include "server/models/model_interface.h"

namespace convd {

// A ModelInferRequest, in convd's terms. It points into the model's interface.
struct Inference {
  // An input that came as JPEG or PNG files.
  struct Pictures {
    int index = 0;  // In `run.inputs`, where it has only its name.
    const PictureInput* input = nullptr;
    std::vector<absl::Cord> files;
  };
  struct Output {
    const TensorInterface* tensor = nullptr;
    int64_t classes = 0;  // 0 asks for the values themselves.
  };

  v1::RunRequest
      run;  // What it says of shapes and lengths is yet to be checked.
  std::vector<Pictures> pictures;
  std::vector<Output> outputs;
};

// Takes the data out of `request`, with no copy.
absl::StatusOr<Inference> Decode(inference::ModelInferRequest& request,
                                 const ModelInterface& interface);

// Adds the outputs that were asked for to `response`, with raw contents.
absl::Status Encode(const std::vector<Inference::Output>& wanted,
                    bool has_batch_axis, const v1::RunResponse& run,
                    inference::ModelInferResponse& response);

// The error for a datatype that is neither BYTES nor one of convd's.
absl::Status UnknownDatatype(int input_index, const std::string& datatype);

// The error for Triton's extensions for shared memory.
absl::Status NoSharedMemoryExtension();

}  // namespace convd

#endif  // CONVD_SERVER_INFERENCE_MESSAGES_H_
