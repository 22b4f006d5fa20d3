// Reads a whole file. No child process inherits the descriptor, and an error
// names the path and has the code of its errno.
#ifndef CONVD_COMMON_READ_FILE_H_
#define CONVD_COMMON_READ_FILE_H_

#include <filesystem>
#include <string>

#include "absl/status/statusor.h"
#include "absl/strings/cord.h"

namespace convd {

absl::StatusOr<std::string> ReadFile(const std::filesystem::path& path);

// The result is in pieces of up to 1 MiB, so that a parser can free those that
// it has finished with.
absl::StatusOr<absl::Cord> ReadFileAsCord(const std::filesystem::path& path);

}  // namespace convd

#endif  // CONVD_COMMON_READ_FILE_H_
