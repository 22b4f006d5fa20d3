// The element types of tensors. All that is known of a type is its row in
// kTypes: the kernels' macros, the API's and ONNX's numbers, and NumPy's and
// KServe's names come from there.
#ifndef CONVD_COMMON_DATA_TYPE_H_
#define CONVD_COMMON_DATA_TYPE_H_

#include <algorithm>
#include <array>
#include <cmath>
#include <cstdint>
#include <optional>
#include <string_view>
#include <utility>

namespace convd {

// Layers compute in the first four. Operators compute floats in float32, and
// integers and bool exactly. Only the convolution of images takes float64.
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
  kBool,
};

enum class TypeKind : uint8_t { kReal, kSigned, kUnsigned, kBool };

struct TypeTraits {
  DataType type;
  std::string_view name;  // As NumPy spells it.
  TypeKind kind;
  int bytes;
  int api_number;   // In convd.v1.DataType.
  int onnx_number;  // In TensorProto.DataType.
};

inline constexpr auto kTypes = std::to_array<TypeTraits>({
    {DataType::kFloat32, "float32", TypeKind::kReal, 4, 1, 1},
    {DataType::kFloat16, "float16", TypeKind::kReal, 2, 2, 10},
    {DataType::kInt8, "int8", TypeKind::kSigned, 1, 3, 3},
    {DataType::kUint8, "uint8", TypeKind::kUnsigned, 1, 4, 2},
    {DataType::kInt32, "int32", TypeKind::kSigned, 4, 5, 6},
    {DataType::kInt16, "int16", TypeKind::kSigned, 2, 6, 5},
    {DataType::kUint16, "uint16", TypeKind::kUnsigned, 2, 7, 4},
    {DataType::kUint32, "uint32", TypeKind::kUnsigned, 4, 8, 12},
    {DataType::kInt64, "int64", TypeKind::kSigned, 8, 9, 7},
    {DataType::kUint64, "uint64", TypeKind::kUnsigned, 8, 10, 13},
    {DataType::kFloat64, "float64", TypeKind::kReal, 8, 11, 11},
    {DataType::kBool, "bool", TypeKind::kBool, 1, 12, 9},
});

constexpr const TypeTraits& TraitsOf(DataType type) {
  return kTypes[static_cast<size_t>(type)];
}

static_assert(std::ranges::all_of(kTypes,
                                  [](const TypeTraits& row) {
                                    return &TraitsOf(row.type) == &row;
                                  }),
              "kTypes is indexed by DataType");

// The type for whose row `column` gives `wanted`.
constexpr std::optional<DataType> FindType(auto column, const auto& wanted) {
  const auto* row = std::ranges::find(kTypes, wanted, column);
  return row == kTypes.end() ? std::nullopt : std::optional(row->type);
}

constexpr int SizeOf(DataType type) { return TraitsOf(type).bytes; }
constexpr std::string_view Name(DataType type) { return TraitsOf(type).name; }

constexpr bool IsReal(DataType type) {
  return TraitsOf(type).kind == TypeKind::kReal;
}

// Whether it is one of the real types that devices compute in.
constexpr bool IsFloat(DataType type) {
  return IsReal(type) && SizeOf(type) <= 4;
}

constexpr bool IsInteger(DataType type) {
  return !IsReal(type) && TraitsOf(type).kind != TypeKind::kBool;
}

constexpr bool IsSigned(DataType type) {
  return TraitsOf(type).kind == TypeKind::kSigned;
}

constexpr bool IsQuantized(DataType type) {
  return IsInteger(type) && SizeOf(type) == 1;
}

// The least and the greatest double that an integer type holds.
inline std::pair<double, double> RangeOf(DataType type) {
  const double end = std::exp2(8 * SizeOf(type) - (IsSigned(type) ? 1 : 0));
  return {IsSigned(type) ? -end : 0, std::floor(std::nextafter(end, 0))};
}

}  // namespace convd

#endif  // CONVD_COMMON_DATA_TYPE_H_
