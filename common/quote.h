#ifndef CONVD_COMMON_QUOTE_H_
#define CONVD_COMMON_QUOTE_H_

#include <string>
#include <string_view>

#include "absl/strings/escaping.h"
#include "absl/strings/str_cat.h"

namespace convd {

// A user's text as it may stand in a message or a log: quoted, escaped, short.
inline std::string Quote(std::string_view text) {
  constexpr size_t kLongest = 256;
  return absl::StrCat("\"", absl::Utf8SafeCEscape(text.substr(0, kLongest)),
                      text.size() > kLongest ? "\"..." : "\"");
}

}  // namespace convd

#endif  // CONVD_COMMON_QUOTE_H_
