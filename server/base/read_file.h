// Reads a file that a flag names.
#ifndef CONVD_SERVER_BASE_READ_FILE_H_
#define CONVD_SERVER_BASE_READ_FILE_H_

#include <filesystem>
#include <string>

#include "absl/status/statusor.h"

namespace convd {

// No engine can inherit its descriptor. An error names `path`.
absl::StatusOr<std::string> ReadFile(const std::filesystem::path& path);

// For UTF-8 text. Drops byte order marks, and names UTF-16 in its refusal.
absl::StatusOr<std::string> ReadTextFile(const std::filesystem::path& path);

}  // namespace convd

#endif  // CONVD_SERVER_BASE_READ_FILE_H_
