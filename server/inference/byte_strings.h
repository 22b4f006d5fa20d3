// The raw contents of a BYTES tensor: each string after its length, in 4 bytes.
#ifndef CONVD_SERVER_INFERENCE_BYTE_STRINGS_H_
#define CONVD_SERVER_INFERENCE_BYTE_STRINGS_H_

#include <string>
#include <string_view>
#include <vector>

#include "absl/status/statusor.h"
#include "absl/strings/cord.h"

namespace convd {

void AppendByteString(std::string_view element, std::string& contents);

// The results share the memory of `contents`, which must have exactly `count`.
absl::StatusOr<std::vector<absl::Cord>> SplitByteStrings(absl::Cord contents,
                                                         int64_t count);

}  // namespace convd

#endif  // CONVD_SERVER_INFERENCE_BYTE_STRINGS_H_
