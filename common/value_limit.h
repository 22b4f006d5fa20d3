// The size limit of a tensor inside a graph. Only the device holds it, so it
// may be larger than one that travels.
#ifndef CONVD_COMMON_VALUE_LIMIT_H_
#define CONVD_COMMON_VALUE_LIMIT_H_

#include <cstdint>
#include <string_view>

#include "absl/status/status.h"
#include "common/tensor.h"

namespace convd {

// Twice what a network that enlarges a 4K frame four times needs.
inline constexpr int64_t kMaxValueElements = int64_t{1} << 34;

// As ValidateTensor, whose limit here holds only for each axis.
absl::Status ValidateValue(const TensorDesc& tensor, std::string_view field);

}  // namespace convd

#endif  // CONVD_COMMON_VALUE_LIMIT_H_
