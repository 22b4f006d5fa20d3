// SHA-256, for model ids, file names and checksums.
#ifndef CONVD_COMMON_SHA256_H_
#define CONVD_COMMON_SHA256_H_

#include <string>
#include <string_view>

#include "absl/strings/cord.h"

namespace convd {

inline constexpr size_t kSha256Bytes = 32;

std::string Sha256(const absl::Cord& data);
std::string Sha256Hex(const absl::Cord& data);
std::string Sha256Hex(std::string_view text);

}  // namespace convd

#endif  // CONVD_COMMON_SHA256_H_
