// Tensor descriptors.
#ifndef CONVD_COMMON_TENSOR_H_
#define CONVD_COMMON_TENSOR_H_

#include <cstdint>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "absl/status/statusor.h"
#include "common/data_type.h"

namespace convd {

using Shape = std::vector<int64_t>;

std::string ToString(const Shape& shape);  // "[1, 3, 224, 224]"

// A dense, row-major, little-endian tensor.
struct TensorDesc {
  DataType type = DataType::kFloat32;
  Shape shape;

  // Both need a descriptor that ValidateTensor accepts.
  int64_t elements() const;
  int64_t bytes() const { return elements() * SizeOf(type); }

  bool operator==(const TensorDesc&) const = default;
};

// Equal for equal lists.
std::string KeyOf(std::span<const TensorDesc> tensors);

inline constexpr int kMaxRank = 8;
// No tensor may pass this, so sizes can be added and scaled in int64_t.
inline constexpr int64_t kMaxTensorElements = (int64_t{1} << 31) - 1;

// INVALID_ARGUMENT for a size below 1 or too high a rank, RESOURCE_EXHAUSTED
// past kMaxTensorElements. Messages start with `field`.
absl::Status ValidateTensor(const TensorDesc& tensor, std::string_view field);

}  // namespace convd

#endif  // CONVD_COMMON_TENSOR_H_
