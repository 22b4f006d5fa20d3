// `convd models` and `convd explain`.
#ifndef CONVD_SERVER_CLI_COMMANDS_H_
#define CONVD_SERVER_CLI_COMMANDS_H_

#include <string>

#include "absl/status/status.h"
#include "server/base/options.h"

namespace convd {

absl::Status PrintModels(const Remote& remote);

struct ExplainOptions {
  Remote remote;
  std::string model;
  // Each may be empty, for what the model declares, with a batch of 1 and 224
  // for other free sizes.
  std::string shapes;
  std::string dtype;
  bool profile = false;
  std::string trace;  // A file for the timeline of a profile.
};

absl::Status PrintExplanation(const ExplainOptions& options);

}  // namespace convd

#endif  // CONVD_SERVER_CLI_COMMANDS_H_
