// Finds the models in the folder of --models. It may mix two layouts:
//
//   NAME.onnx                    NAME/config.pbtxt, which is optional
//   ANYTHING.model               NAME/VERSION/model.onnx
#ifndef CONVD_SERVER_REPOSITORY_LAYOUT_H_
#define CONVD_SERVER_REPOSITORY_LAYOUT_H_

#include <cstdint>
#include <filesystem>
#include <set>
#include <string>
#include <string_view>
#include <vector>

#include "absl/status/statusor.h"

namespace convd {

inline constexpr std::string_view kConfigFile = "config.pbtxt";

struct FolderEntry {
  enum class Kind : uint8_t { kOnnxFile, kModelFile, kVersions };

  Kind kind = Kind::kOnnxFile;
  std::filesystem::path path;
  // Not for kModelFile, whose name is within the file.
  std::string name;
  std::set<int64_t> versions;
  // It changes with any file that the model may be read from.
  std::string stamp;
};

// In the order of their paths. A folder with no model is an error.
absl::StatusOr<std::vector<FolderEntry>> ScanFolder(
    const std::filesystem::path& folder);

}  // namespace convd

#endif  // CONVD_SERVER_REPOSITORY_LAYOUT_H_
