// Fuzzes the decoding of the Open Inference Protocol's requests, and the
// encoding of a reply that gives their inputs back.
#include "tests/fuzz/echo.h"
#include "tests/fuzz/mutate.h"

extern "C" size_t LLVMFuzzerCustomMutator(uint8_t* data, size_t size,
                                          size_t max_size, unsigned seed) {
  return convd::MutateMessage(inference::ModelInferRequest(), data, size,
                              max_size, seed);
}

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  inference::ModelInferRequest request;
  if (!request.ParseFromArray(data, static_cast<int>(size))) return -1;
  inference::ModelInferResponse response;
  convd::Echo(request, response);
  return 0;
}
