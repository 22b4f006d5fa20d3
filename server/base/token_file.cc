#include "server/base/token_file.h"

#include <algorithm>
#include <utility>

#include "absl/strings/ascii.h"
#include "absl/strings/str_replace.h"
#include "absl/strings/str_split.h"

namespace convd {
namespace {

// A divider has no letter or digit, or starts with three equal symbols.
bool IsDivider(std::string_view line) {
  return std::ranges::none_of(line, absl::ascii_isalnum) ||
         (absl::ascii_ispunct(line[0]) &&
          line.starts_with(std::string(3, line[0])));
}

}  // namespace

std::vector<TokenLine> ParseTokenLines(std::string_view text) {
  std::vector<TokenLine> lines;
  int number = 0;
  for (std::string_view line : absl::StrSplit(
           absl::StrReplaceAll(text, {{"\r\n", "\n"}, {"\r", "\n"}}), '\n')) {
    ++number;
    line = absl::StripAsciiWhitespace(line);
    if (line.starts_with('#') || IsDivider(line)) continue;
    std::vector<std::string> words =
        absl::StrSplit(line, absl::ByAsciiWhitespace(), absl::SkipEmpty());
    lines.push_back({number, std::move(words)});
  }
  return lines;
}

}  // namespace convd
