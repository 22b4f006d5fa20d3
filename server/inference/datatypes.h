// The protocol's names for element types.
#ifndef CONVD_SERVER_INFERENCE_DATATYPES_H_
#define CONVD_SERVER_INFERENCE_DATATYPES_H_

#include <optional>
#include <string>
#include <string_view>

#include "absl/strings/ascii.h"
#include "absl/strings/str_replace.h"
#include "common/data_type.h"

namespace convd {

// Its elements are strings, each after its length in 4 bytes.
inline constexpr std::string_view kBytesDatatype = "BYTES";

// "FP32", "UINT8".
inline std::string DatatypeOf(DataType type) {
  return absl::AsciiStrToUpper(
      absl::StrReplaceAll(Name(type), {{"float", "fp"}}));
}

inline std::optional<DataType> FindDatatype(std::string_view datatype) {
  return FindType([](const TypeTraits& row) { return DatatypeOf(row.type); },
                  datatype);
}

}  // namespace convd

#endif  // CONVD_SERVER_INFERENCE_DATATYPES_H_
