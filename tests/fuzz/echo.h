// A model for the fuzzers of the Open Inference Protocol to talk to.
#ifndef CONVD_TESTS_FUZZ_ECHO_H_
#define CONVD_TESTS_FUZZ_ECHO_H_

#include "inference/inference.pb.h"

namespace convd {

// Decodes `request` for an interface that has its inputs, some of them reshaped
// or taking pictures, and encodes a reply that gives those inputs back. False
// if any step refuses.
bool Echo(inference::ModelInferRequest& request,
          inference::ModelInferResponse& response);

}  // namespace convd

#endif  // CONVD_TESTS_FUZZ_ECHO_H_
