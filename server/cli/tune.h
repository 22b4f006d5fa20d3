// `convd tune`: a client that has a running server tune a named model.
#ifndef CONVD_SERVER_CLI_TUNE_H_
#define CONVD_SERVER_CLI_TUNE_H_

#include <string>
#include <vector>

#include "absl/status/status.h"
#include "server/base/options.h"

namespace convd {

struct TuneOptions {
  Remote remote;
  std::string model;
  // Each is "1x3x224x224", or one such for each input with commas between.
  std::vector<std::string> shapes;
  std::string dtype;  // Empty for the model's own types.
};

// Tunes each shape on each of the server's devices, and prints the times.
absl::Status Tune(const TuneOptions& options);

}  // namespace convd

#endif  // CONVD_SERVER_CLI_TUNE_H_
