#include "graph/scalar.h"

#include <algorithm>
#include <cmath>

namespace convd {
namespace {

using enum SizeOperation;

double ComputeNumber(SizeOperation operation, double a, double b) {
  switch (operation) {
    case kAdd:
      return a + b;
    case kSubtract:
      return a - b;
    case kMultiply:
      return a * b;
    case kDivide:
      return a / b;
    case kPower:
      return std::pow(a, b);
    case kMinimum:
      return std::isnan(b) ? b : std::min(a, b);
    case kMaximum:
      return std::isnan(b) ? b : std::max(a, b);
    case kEqual:
      return a == b ? 1 : 0;
    case kLess:
      return a < b ? 1 : 0;
    case kFloor:
      return std::floor(a);
    case kCeil:
      return std::ceil(a);
    case kTruncate:
      return std::trunc(a);
    case kToFloat32:
      break;
  }
  return static_cast<float>(a);
}

// The element of a signed or an unsigned tensor, as what it is.
__int128 Exactly(const Scalar& x) {
  if (x.number < 0) return *x.bits;
  return static_cast<uint64_t>(*x.bits);
}

// Sums, differences and products of integers wrap, as they do in ONNX Runtime.
// A quotient is rounded towards zero.
std::optional<int64_t> ComputeBits(SizeOperation operation, const Scalar& a,
                                   const Scalar& b) {
  if (!a.bits || !b.bits) return std::nullopt;
  const __int128 x = Exactly(a);
  const __int128 y = Exactly(b);
  if (operation == kAdd) return x + y;
  if (operation == kSubtract) return x - y;
  if (operation == kMultiply) {
    return static_cast<uint64_t>(x) * static_cast<uint64_t>(y);
  }
  if (operation == kDivide && y != 0) return x / y;
  if (operation == kMinimum) return std::min(x, y);
  if (operation == kMaximum) return std::max(x, y);
  if (operation == kEqual) return x == y;
  if (operation == kLess) return x < y;
  return std::nullopt;
}

}  // namespace

Scalar Scalar::Integer(int64_t value) {
  Scalar integer(static_cast<double>(value));
  integer.bits = value;
  return integer;
}

Scalar Compute(SizeOperation operation, const Scalar& a, const Scalar& b) {
  if (a.known() && b.known()) {
    Scalar result = ComputeNumber(operation, a.number, b.number);
    result.bits = ComputeBits(operation, a, b);
    return result;
  }
  if (a.formula.size() > kMaxFormulaTerms) return a;
  if (b.formula.size() > kMaxFormulaTerms) return b;
  Formula terms = a.known() ? Formula{a.number} : a.formula;
  if (!IsUnary(operation)) {
    if (b.known()) terms.emplace_back(b.number);
    terms.insert(terms.end(), b.formula.begin(), b.formula.end());
  }
  terms.emplace_back(operation);
  return Scalar(std::move(terms));
}

Scalar operator+(const Scalar& a, const Scalar& b) {
  if (a.Is(0)) return b;
  return b.Is(0) ? a : Compute(kAdd, a, b);
}

Scalar operator-(const Scalar& a, const Scalar& b) {
  return Compute(kSubtract, a, b);
}

Scalar operator*(const Scalar& a, const Scalar& b) {
  if (a.Is(1)) return b;
  return b.Is(1) ? a : Compute(kMultiply, a, b);
}

Scalar operator/(const Scalar& a, const Scalar& b) {
  return Compute(kDivide, a, b);
}

Scalar AsType(const Scalar& x, DataType type) {
  if (x.known() || type == DataType::kFloat64) return x;
  if (IsReal(type)) return Compute(kToFloat32, x);
  if (type == DataType::kBool) return 1 - Compute(kEqual, x, 0);
  Scalar whole = Compute(kTruncate, x);
  if (SizeOf(type) >= 4) return whole;  // It holds any tensor's size.
  const double period = std::exp2(8 * SizeOf(type));
  return whole -
         Compute(kFloor, (whole - RangeOf(type).first) / period) * period;
}

}  // namespace convd
