// `convd check`, which needs no server and no device.
#ifndef CONVD_SERVER_CLI_CHECK_H_
#define CONVD_SERVER_CLI_CHECK_H_

#include <filesystem>

#include "absl/status/status.h"

namespace convd {

struct CheckOptions {
  std::filesystem::path file;
  bool list_operators = false;
};

// Loads an ONNX file as a server with the default limits would, and prints its
// inputs, its outputs and whether its requests are batched. An error has every
// reason why it does not load.
absl::Status CheckModelFile(const CheckOptions& options);

}  // namespace convd

#endif  // CONVD_SERVER_CLI_CHECK_H_
