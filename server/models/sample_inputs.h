// Made-up inputs for a model, to tune it or to time it.
#ifndef CONVD_SERVER_MODELS_SAMPLE_INPUTS_H_
#define CONVD_SERVER_MODELS_SAMPLE_INPUTS_H_

#include <string_view>
#include <vector>

#include "absl/status/statusor.h"
#include "common/tensor.h"
#include "convd/v1/model.pb.h"
#include "graph/model.h"

namespace convd {

// The inputs that a user asks for. `shapes` is "1x3x224x224", or
// several such with commas between, and `dtype` has NumPy's spelling. Either
// may be empty, for the model's own, with a batch of 1 and 224 for other free
// sizes.
absl::StatusOr<std::vector<TensorDesc>> InputsFor(const Graph& graph,
                                                  std::string_view shapes,
                                                  std::string_view dtype);

// Floats of either sign between 0.5 and 1, or any bytes. Zeros would hide a
// wrong result, and let a GPU clock higher than real data does.
absl::StatusOr<v1::Tensor> RandomTensor(const TensorDesc& desc);

}  // namespace convd

#endif  // CONVD_SERVER_MODELS_SAMPLE_INPUTS_H_
