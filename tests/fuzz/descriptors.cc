// Fuzzes graphs and their inputs, as an ExplainRequest has them.
#include <utility>
#include <vector>

#include "convd/v1/service.pb.h"
#include "graph/proto/tensors.h"
#include "tests/fuzz/exercise.h"
#include "tests/fuzz/mutate.h"

extern "C" size_t LLVMFuzzerCustomMutator(uint8_t* data, size_t size,
                                          size_t max_size, unsigned seed) {
  return convd::MutateMessage(convd::v1::ExplainRequest(), data, size, max_size,
                              seed);
}

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  convd::v1::ExplainRequest request;
  if (!request.ParseFromArray(data, static_cast<int>(size))) return -1;
  std::vector<convd::TensorDesc> inputs;
  for (const convd::v1::Tensor& input : request.inputs()) {
    const auto desc = convd::FromProto(input, "input");
    if (!desc.ok()) return 0;
    inputs.push_back(*desc);
  }
  convd::Exercise(request.graph(), std::move(inputs));
  return 0;
}
