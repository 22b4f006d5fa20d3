// A number that may depend on the shapes of a request, such as the batch size
// that a reshape keeps. It is computed on the host, in float64.
#ifndef CONVD_GRAPH_SCALAR_H_
#define CONVD_GRAPH_SCALAR_H_

#include <cstddef>
#include <cstdint>
#include <optional>
#include <string>
#include <utility>
#include <variant>
#include <vector>

#include "common/data_type.h"
#include "common/named.h"

namespace convd {

enum class SizeOperation : uint8_t {
  kAdd,
  kSubtract,
  kMultiply,
  kDivide,  // Without rounding.
  kPower,
  kMinimum,
  kMaximum,
  kEqual,
  kLess,
  kFloor,
  kCeil,
  kTruncate,
  kToFloat32,
};

struct SizeOperationTraits {
  SizeOperation value;
  std::string_view name;
  int operands;
};

inline constexpr auto kSizeOperations = std::to_array<SizeOperationTraits>({
    {SizeOperation::kAdd, "add", 2},
    {SizeOperation::kSubtract, "subtract", 2},
    {SizeOperation::kMultiply, "multiply", 2},
    {SizeOperation::kDivide, "divide", 2},
    {SizeOperation::kPower, "power", 2},
    {SizeOperation::kMinimum, "minimum", 2},
    {SizeOperation::kMaximum, "maximum", 2},
    {SizeOperation::kEqual, "equal", 2},
    {SizeOperation::kLess, "less", 2},
    {SizeOperation::kFloor, "floor", 1},
    {SizeOperation::kCeil, "ceil", 1},
    {SizeOperation::kTruncate, "truncate", 1},
    {SizeOperation::kToFloat32, "to_float32", 1},
});

inline bool IsUnary(SizeOperation operation) {
  return RowOf(operation, kSizeOperations).operands == 1;
}

// The size of one axis of a value.
struct AxisOf {
  int value = 0;  // Its Value::id.
  int axis = 0;

  bool operator==(const AxisOf&) const = default;
};

using Term = std::variant<double, AxisOf, SizeOperation>;
// In postfix order. It leaves exactly one number.
using Formula = std::vector<Term>;

inline constexpr size_t kMaxFormulaTerms = 256;

struct Scalar {
  // NOLINTNEXTLINE(google-explicit-constructor): a number is a scalar.
  Scalar(double value = 0) : number(value) {}
  explicit Scalar(Formula terms) : formula(std::move(terms)) {}
  static Scalar Integer(int64_t value);

  bool known() const { return formula.empty(); }
  bool Is(double value) const { return known() && number == value; }
  bool operator==(const Scalar&) const = default;

  double number = 0;
  Formula formula;
  // Of an integer tensor's element, which `number` rounds past 2^53. An integer
  // tensor that is given it keeps the low bits.
  std::optional<int64_t> bits;
};

using Scalars = std::vector<Scalar>;

// `b` means nothing to a unary operation. A formula stops growing once it is
// past kMaxFormulaTerms, where it is refused.
Scalar Compute(SizeOperation operation, const Scalar& a, const Scalar& b = {});
Scalar operator+(const Scalar& a, const Scalar& b);
Scalar operator-(const Scalar& a, const Scalar& b);
Scalar operator*(const Scalar& a, const Scalar& b);
Scalar operator/(const Scalar& a, const Scalar& b);

// What a cast to `type` makes of a formula. HostTensor::Set does that for a
// number.
Scalar AsType(const Scalar& x, DataType type);

}  // namespace convd

#endif  // CONVD_GRAPH_SCALAR_H_
