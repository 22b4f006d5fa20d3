// How the subcommands print and write their results.
#ifndef CONVD_SERVER_CLI_OUTPUT_H_
#define CONVD_SERVER_CLI_OUTPUT_H_

#include <cstdint>
#include <initializer_list>
#include <string>
#include <string_view>
#include <vector>

#include "absl/status/status.h"
#include "absl/strings/cord.h"
#include "common/tensor.h"

namespace convd {

using TableRow = std::vector<std::string>;

// The cells are escaped: names come from models, and must not drive the
// terminal.
void PrintTable(std::vector<TableRow> rows);

// An error if it cannot be written, as on a full disk.
absl::Status PrintLine(std::string_view line);

std::string Bytes(int64_t count);          // "1.5 MiB"
std::string Text(const TensorDesc& desc);  // "float32 [1, 3]"

absl::Status WriteFile(const std::string& path,
                       std::initializer_list<absl::Cord> parts);

}  // namespace convd

#endif  // CONVD_SERVER_CLI_OUTPUT_H_
