#include "common/read_file.h"

#include <fcntl.h>

#include <cerrno>
#include <memory>
#include <string_view>
#include <system_error>

#include "absl/functional/function_ref.h"
#include "absl/strings/escaping.h"
#include "absl/strings/str_cat.h"
#include "common/status_macros.h"
#include "ipc/file_descriptor.h"

namespace convd {
namespace {

constexpr size_t kPieceBytes = 1 << 20;

// Reads up to the end, since a pipe or a file of /proc does not know its size.
absl::Status ReadPieces(const std::filesystem::path& path,
                        absl::FunctionRef<void(std::string_view)> take) {
  const auto piece = std::make_unique_for_overwrite<char[]>(kPieceBytes);
  const FileDescriptor file(open(path.c_str(), O_RDONLY | O_CLOEXEC));
  while (file.valid()) {
    const ssize_t count =
        TEMP_FAILURE_RETRY(read(file.get(), piece.get(), kPieceBytes));
    if (count == 0) return absl::OkStatus();
    if (count < 0) break;
    take(std::string_view(piece.get(), count));
  }
  const int error = errno;
  return absl::ErrnoToStatus(
      error, absl::StrCat("cannot read \"",
                          absl::Utf8SafeCEscape(path.string()), "\""));
}

}  // namespace

absl::StatusOr<std::string> ReadFile(const std::filesystem::path& path) {
  std::string content;
  // A string that grew by doubling would hold a large model twice.
  std::error_code error;
  const uintmax_t size = std::filesystem::file_size(path, error);
  if (!error) content.reserve(size);
  RETURN_IF_ERROR(
      ReadPieces(path, [&](std::string_view piece) { content += piece; }));
  return content;
}

absl::StatusOr<absl::Cord> ReadFileAsCord(const std::filesystem::path& path) {
  absl::Cord content;
  RETURN_IF_ERROR(ReadPieces(path, [&](std::string_view piece) {
    content.Append(std::string(piece));  // The cord adopts a string whole.
  }));
  return content;
}

}  // namespace convd
