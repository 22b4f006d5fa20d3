#include "server/cli/output.h"

#include <algorithm>
#include <cerrno>
#include <cstdio>
#include <fstream>

#include "absl/strings/escaping.h"
#include "absl/strings/str_format.h"
#include "absl/strings/str_replace.h"
#include "common/quote.h"

namespace convd {

void PrintTable(std::vector<TableRow> rows) {
  std::vector<size_t> widths(rows[0].size());
  for (TableRow& row : rows) {
    for (size_t column = 0; column < row.size(); ++column) {
      row[column] = absl::StrReplaceAll(absl::Utf8SafeCEscape(row[column]),
                                        {{"\\'", "'"}, {"\\\"", "\""}});
      widths[column] = std::max(widths[column], row[column].size());
    }
  }
  for (const TableRow& row : rows) {
    std::string line;
    for (size_t column = 0; column < row.size(); ++column) {
      absl::StrAppendFormat(&line, "%-*s", widths[column] + 2, row[column]);
    }
    absl::PrintF("%s\n", line.substr(0, line.find_last_not_of(' ') + 1));
  }
}

std::string Bytes(int64_t count) {
  const bool large = count >= 1 << 20;
  return absl::StrFormat("%.1f %s",
                         static_cast<double>(count) / (large ? 1 << 20 : 1024),
                         large ? "MiB" : "KiB");
}

std::string Text(const TensorDesc& desc) {
  return absl::StrCat(Name(desc.type), " ", ToString(desc.shape));
}

absl::Status PrintLine(std::string_view line) {
  if (absl::PrintF("%s\n", line) >= 0 && std::fflush(stdout) == 0)
    return absl::OkStatus();
  return absl::ErrnoToStatus(errno, "cannot print");
}

absl::Status WriteFile(const std::string& path,
                       std::initializer_list<absl::Cord> parts) {
  std::ofstream file(path, std::ios::binary);
  for (const absl::Cord& part : parts) file << part;
  file.close();
  return file ? absl::OkStatus()
              : absl::ErrnoToStatus(errno, "cannot write " + Quote(path));
}

}  // namespace convd
