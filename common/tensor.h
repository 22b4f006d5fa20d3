// Element types and tensor descriptors.
#ifndef CONVD_COMMON_TENSOR_H_
#define CONVD_COMMON_TENSOR_H_

#include <cstdint>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "absl/status/statusor.h"

namespace convd {

// Layers compute in the first four, and operators in the first two. The other
// integers can be moved and cast. shaders/ops/tensor.h has these numbers.
enum class DataType : uint8_t {
  kFloat32,
  kFloat16,
  kInt8,
  kUint8,
  kInt32,
  kInt16,
  kUint16,
  kUint32,
  kInt64,
  kUint64,
  kFloat64,
};

int SizeOf(DataType type);
std::string_view Name(DataType type);  // NumPy's spelling.

// Whether it is one of the two float types that devices compute in.
inline bool IsFloat(DataType type) {
  return type == DataType::kFloat32 || type == DataType::kFloat16;
}

inline bool IsQuantized(DataType type) {
  return type == DataType::kInt8 || type == DataType::kUint8;
}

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
