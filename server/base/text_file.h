// Reads a text file that a flag names, such as tokens or a certificate.
#ifndef CONVD_SERVER_BASE_TEXT_FILE_H_
#define CONVD_SERVER_BASE_TEXT_FILE_H_

#include <filesystem>
#include <string>

#include "absl/status/statusor.h"

namespace convd {

// ReadFile for UTF-8. Drops byte order marks, and refuses UTF-16 by name.
absl::StatusOr<std::string> ReadTextFile(const std::filesystem::path& path);

}  // namespace convd

#endif  // CONVD_SERVER_BASE_TEXT_FILE_H_
