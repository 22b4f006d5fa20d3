#include "server/base/text_file.h"

#include "absl/strings/match.h"
#include "absl/strings/str_replace.h"
#include "common/invalid.h"
#include "common/quote.h"
#include "common/read_file.h"
#include "common/status_macros.h"

namespace convd {

absl::StatusOr<std::string> ReadTextFile(const std::filesystem::path& path) {
  ASSIGN_OR_RETURN(const std::string text, ReadFile(path));
  if (absl::StrContains(text, '\0')) {
    return Invalid(Quote(path.string()),
                   " is UTF-16 or binary, but must be UTF-8 text");
  }
  // Concatenated files have a byte order mark at the start of each part.
  return absl::StrReplaceAll(text, {{"\uFEFF", ""}});
}

}  // namespace convd
