#include "server/cli/npy.h"

#include <algorithm>
#include <cstdint>
#include <cstring>
#include <utility>

#include "absl/strings/ascii.h"
#include "absl/strings/escaping.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_split.h"
#include "common/invalid.h"
#include "common/status_macros.h"

namespace convd {
namespace {

constexpr std::string_view kMagic = "\x93NUMPY";
constexpr size_t kLengthAt = 8;

// Such as "f4".
std::string CodeOf(DataType type) {
  return absl::StrCat(Name(type).substr(0, 1), SizeOf(type));
}

// The header is a Python dict. This is the value of `key`, from past the first
// `open` up to `close`.
std::string_view Field(std::string_view header, std::string_view key, char open,
                       std::string_view close) {
  const size_t at = header.find(key);
  if (at == std::string_view::npos) return "?";
  header.remove_prefix(at + key.size());
  header.remove_prefix(header.find(open) + 1);
  return absl::StripAsciiWhitespace(
      header.substr(0, header.find_first_of(close)));
}

absl::StatusOr<DataType> TypeOf(std::string_view descr) {
  for (const TypeTraits& row : kTypes) {
    if (descr.size() == 3 && descr.ends_with(CodeOf(row.type))) return row.type;
  }
  return Invalid("its dtype is '", absl::CEscape(descr.substr(0, 32)),
                 "', but must be an integer, a float or bool");
}

std::string FromColumnMajor(std::string_view data, const TensorDesc& desc) {
  const int size = SizeOf(desc.type);
  const int64_t count = desc.elements();
  std::string result(data.size(), '\0');
  for (int64_t from = 0; from < count; ++from) {
    int64_t to = 0;
    int64_t rest = from;
    for (const int64_t extent : desc.shape) {
      to = to * extent + rest % extent;
      rest /= extent;
    }
    std::memcpy(&result[to * size], &data[from * size], size);
  }
  return result;
}

}  // namespace

absl::StatusOr<Array> ParseNpy(std::string_view file) {
  if (!file.starts_with(kMagic) || file.size() < kLengthAt + 4) {
    return Invalid("it is not a .npy file");
  }
  const size_t length_bytes = file[kMagic.size()] == 1 ? 2 : 4;
  uint32_t length = 0;
  std::memcpy(&length, &file[kLengthAt], length_bytes);
  file.remove_prefix(kLengthAt + length_bytes);
  const std::string_view header = file.substr(0, length);
  file.remove_prefix(header.size());

  Array array;
  const std::string_view descr = Field(header, "'descr'", '\'', "'");
  ASSIGN_OR_RETURN(array.desc.type, TypeOf(descr));
  for (const std::string_view size : absl::StrSplit(
           Field(header, "'shape'", '(', ")"), ',', absl::SkipWhitespace())) {
    if (!absl::SimpleAtoi(size, &array.desc.shape.emplace_back())) {
      return Invalid("its header has no shape");
    }
  }
  RETURN_IF_ERROR(ValidateTensor(array.desc, "array"));
  if (std::ssize(file) != array.desc.bytes()) {
    return Invalid("it has ", file.size(), " bytes of data, but ",
                   Name(array.desc.type), " ", ToString(array.desc.shape),
                   " needs ", array.desc.bytes());
  }
  array.data = Field(header, "'fortran_order'", ':', ",}") == "True"
                   ? FromColumnMajor(file, array.desc)
                   : std::string(file);
  const int size = SizeOf(array.desc.type);
  for (size_t at = 0; descr[0] == '>' && at < array.data.size(); at += size) {
    std::reverse(&array.data[at], &array.data[at] + size);
  }
  return array;
}

std::string NpyHeader(const TensorDesc& desc) {
  constexpr size_t kAlignment = 64;
  std::string text = absl::StrCat("{'descr': '<", CodeOf(desc.type),
                                  "', 'fortran_order': False, 'shape': (");
  for (const int64_t size : desc.shape) absl::StrAppend(&text, size, ", ");
  text += ")}";
  while ((kLengthAt + 2 + text.size() + 1) % kAlignment != 0) text += ' ';
  text += '\n';
  const std::string version_and_length = {1, 0,
                                          static_cast<char>(text.size() % 256),
                                          static_cast<char>(text.size() / 256)};
  return absl::StrCat(kMagic, version_and_length, text);
}

}  // namespace convd
