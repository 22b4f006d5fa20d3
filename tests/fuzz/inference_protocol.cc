// Fuzzes the decoding of the Open Inference Protocol's requests, and the
// encoding of a reply that gives their inputs back.
#include "graph/proto/tensors.h"
#include "server/inference/messages.h"
#include "tests/fuzz/mutate.h"

extern "C" size_t LLVMFuzzerCustomMutator(uint8_t* data, size_t size,
                                          size_t max_size, unsigned seed) {
  return convd::MutateMessage(inference::ModelInferRequest(), data, size,
                              max_size, seed);
}

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  inference::ModelInferRequest request;
  if (!request.ParseFromArray(data, static_cast<int>(size))) return -1;
  const auto run = convd::Decode(request);
  if (!run.ok()) return 0;
  convd::v1::RunResponse reply;
  for (const convd::v1::Tensor& input : run->inputs()) {
    const auto desc = convd::FromProto(input, "input");
    if (!desc.ok() ||
        !convd::CheckDataLength(input.data(), *desc, "input").ok())
      return 0;
    *reply.add_outputs() = input;
  }
  convd::Encode(request, reply).IgnoreError();
  return 0;
}
