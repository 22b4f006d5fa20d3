// `convd load`, `convd unload` and `convd delete`.
#ifndef CONVD_SERVER_CLI_MANAGE_H_
#define CONVD_SERVER_CLI_MANAGE_H_

#include <optional>
#include <string>
#include <vector>

#include "absl/status/status.h"
#include "server/base/options.h"

namespace convd {

struct LoadOptions {
  Remote remote;
  std::string model;
  std::string file;  // Empty has the server load the name from its --models.
  bool float16 = false;
  bool fast_math = false;
  // Any of these makes the first input take pictures: see ImageInput.
  std::vector<float> image_mean;
  std::vector<float> image_std;
  std::optional<float> image_scale;
};

absl::Status LoadModel(const LoadOptions& options);
absl::Status UnloadModel(const Remote& remote, const std::string& name);
absl::Status DeleteModel(const Remote& remote, const std::string& name);

}  // namespace convd

#endif  // CONVD_SERVER_CLI_MANAGE_H_
