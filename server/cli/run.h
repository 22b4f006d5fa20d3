// `convd run`.
#ifndef CONVD_SERVER_CLI_RUN_H_
#define CONVD_SERVER_CLI_RUN_H_

#include <cstdint>
#include <string>
#include <vector>

#include "absl/status/status.h"
#include "server/base/options.h"

namespace convd {

struct RunFilesOptions {
  Remote remote;
  std::string model;
  // Each is FILE, by order, or NAME=FILE. An input may be a JPEG or a PNG.
  std::vector<std::string> inputs;
  std::vector<std::string> outputs;
  int64_t top = 0;  // If set, it prints this many classes of each output.
};

absl::Status RunFiles(const RunFilesOptions& options);

}  // namespace convd

#endif  // CONVD_SERVER_CLI_RUN_H_
