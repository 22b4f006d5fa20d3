// The syntax of --token-file, for the server and for the commands that call it.
#ifndef CONVD_SERVER_BASE_TOKEN_FILE_H_
#define CONVD_SERVER_BASE_TOKEN_FILE_H_

#include <string>
#include <string_view>
#include <vector>

namespace convd {

struct TokenLine {
  int number = 0;                  // The first line is 1.
  std::vector<std::string> words;  // At least one.
};

// Leaves out blank lines, comments that start with "#", and dividers such as
// "--------" or "=== staging ===", which anyone could guess.
std::vector<TokenLine> ParseTokenLines(std::string_view text);

}  // namespace convd

#endif  // CONVD_SERVER_BASE_TOKEN_FILE_H_
