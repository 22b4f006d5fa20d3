// convd's own options, which a config.pbtxt has among its `parameters`.
#ifndef CONVD_SERVER_REPOSITORY_PARAMETERS_H_
#define CONVD_SERVER_REPOSITORY_PARAMETERS_H_

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "convd/v1/service.pb.h"
#include "server/models/picture_input.h"

namespace convd {

struct ModelParameters {
  v1::Onnx import_options;
  std::vector<std::string> tuned_shapes;  // Each as `convd tune` takes it.

  std::string image_input;  // Empty means the first.
  // As in PictureInput. Each replaces what the model's input implies.
  std::optional<PictureSize> resize;
  bool stretch = false;
  std::optional<bool> bicubic;
  std::optional<PictureSize> crop;

  std::vector<std::string> foreign_keys;  // They are for other servers.
};

// A key that starts with "image_" and is unknown is an error, since a slip of
// the pen there would change results.
absl::StatusOr<ModelParameters> ParseParameters(
    const std::map<std::string, std::string>& parameters);

}  // namespace convd

#endif  // CONVD_SERVER_REPOSITORY_PARAMETERS_H_
