#include "server/base/read_file.h"

#include <fcntl.h>

#include <array>
#include <cerrno>

#include "absl/strings/match.h"
#include "absl/strings/str_replace.h"
#include "common/invalid.h"
#include "common/status_macros.h"
#include "common/wire/descriptors.h"
#include "common/wire/file_descriptor.h"

namespace convd {

absl::StatusOr<std::string> ReadFile(const std::filesystem::path& path) {
  const FileDescriptor file(open(path.c_str(), O_RDONLY | O_CLOEXEC));
  std::string content;
  std::array<char, 1 << 16> bytes{};
  while (file.valid()) {
    const ssize_t count =
        TEMP_FAILURE_RETRY(read(file.get(), bytes.data(), bytes.size()));
    if (count == 0) return content;
    if (count < 0) break;
    content.append(bytes.data(), count);
  }
  const int error = errno;
  return absl::ErrnoToStatus(error, "cannot read " + Quote(path.string()));
}

absl::StatusOr<std::string> ReadTextFile(const std::filesystem::path& path) {
  ASSIGN_OR_RETURN(const std::string text, ReadFile(path));
  if (absl::StrContains(text, '\0')) {
    return Invalid(Quote(path.string()),
                   " is UTF-16 or binary, but must be UTF-8 text");
  }
  // Files that were joined have a mark at the start of each part.
  return absl::StrReplaceAll(text, {{"\uFEFF", ""}});
}

}  // namespace convd
