#include "graph/ops/functions.h"

#include <cmath>
#include <optional>

namespace convd::op {
namespace {

using enum Function;
using Size = SizeOperation;

int64_t WrappingPower(int64_t base, const Scalar& exponent) {
  auto bits = static_cast<uint64_t>(*exponent.bits);
  if (exponent.number < 0 && base != 1 && base != -1) return 0;
  uint64_t product = 1;
  for (auto square = static_cast<uint64_t>(base); bits != 0; bits >>= 1) {
    if ((bits & 1) != 0) product *= square;
    square *= square;
  }
  return static_cast<int64_t>(product);
}

// Nothing for the functions that Compute does exactly by itself.
std::optional<int64_t> OfIntegers(Function function, const Scalar& a,
                                  const Scalar& b) {
  const auto x = static_cast<uint64_t>(*a.bits);
  const auto y = static_cast<uint64_t>(*b.bits);
  if (y == 0 &&
      (function == kDivide || function == kModulo || function == kRemainder)) {
    return 0;
  }
  switch (function) {
    case kPower:
      return WrappingPower(*a.bits, b);
    case kModulo:
    case kRemainder: {
      const uint64_t rest = x - static_cast<uint64_t>(*(a / b).bits) * y;
      const bool turns =
          function == kModulo && rest != 0 && (a.number < 0) != (b.number < 0);
      return turns ? rest + y : rest;
    }
    case kBitAnd:
      return x & y;
    case kBitOr:
      return x | y;
    case kBitXor:
      return x ^ y;
    case kShiftLeft:
      return y < 64 ? x << y : 0;
    case kShiftRight:
      if (y >= 64) return 0;
      return a.number < 0 ? *a.bits >> y : static_cast<int64_t>(x >> y);
    default:
      return std::nullopt;
  }
}

// Nothing for the functions that are written as formulas.
std::optional<double> OfNumbers(Function function, double a, double b) {
  switch (function) {
    case kPrelu:
      return a < 0 ? a * b : a;
    case kExp:
      return std::exp(a);
    case kLog:
      return std::log(a);
    case kErf:
      return std::erf(a);
    case kRound:
      return std::nearbyint(a);
    case kModulo: {
      const double rest = std::fmod(a, b);
      return rest != 0 && (a < 0) != (b < 0) ? rest + b : rest;
    }
    case kRemainder:
      return std::fmod(a, b);
    case kSign:
      return a < 0 ? -1 : a > 0 ? 1 : a;
    case kSin:
      return std::sin(a);
    case kCos:
      return std::cos(a);
    case kTan:
      return std::tan(a);
    case kAsin:
      return std::asin(a);
    case kAcos:
      return std::acos(a);
    case kAtan:
      return std::atan(a);
    case kSinh:
      return std::sinh(a);
    case kCosh:
      return std::cosh(a);
    case kAsinh:
      return std::asinh(a);
    case kAcosh:
      return std::acosh(a);
    case kAtanh:
      return std::atanh(a);
    case kIsNan:
      return std::isnan(a) ? 1 : 0;
    default:
      return std::nullopt;
  }
}

}  // namespace

Scalar ValueOf(Function function, const Scalar& a, const Scalar& b,
               const Scalar& c) {
  if (a.bits && b.bits) {
    if (const auto bits = OfIntegers(function, a, b))
      return Scalar::Integer(*bits);
  }
  if (a.known() && b.known()) {
    if (const auto number = OfNumbers(function, a.number, b.number))
      return *number;
  }
  switch (function) {
    case kAdd:
      return Compute(Size::kAdd, a, b);
    case kSubtract:
      return Compute(Size::kSubtract, a, b);
    case kMultiply:
      return Compute(Size::kMultiply, a, b);
    case kDivide:
      return Compute(Size::kDivide, a, b);
    case kPower:
      return Compute(Size::kPower, a, b);
    case kMinimum:
    case kAnd:
      return Compute(Size::kMinimum, a, b);
    case kMaximum:
    case kOr:
      return Compute(Size::kMaximum, a, b);
    case kFloor:
      return Compute(Size::kFloor, a);
    case kCeil:
      return Compute(Size::kCeil, a);
    case kModulo:
      return a - Compute(Size::kFloor, a / b) * b;
    case kRemainder:
      return a - Compute(Size::kTruncate, a / b) * b;
    case kSign:
      return Compute(Size::kLess, 0, a) - Compute(Size::kLess, a, 0);
    case kEqual:
      return Compute(Size::kEqual, a, b);
    case kLess:
      return Compute(Size::kLess, a, b);
    case kLessOrEqual:
      if (std::isnan(a.number) || std::isnan(b.number)) return 0;
      return Scalar::Integer(1) - Compute(Size::kLess, b, a);
    case kXor:
      return 1 - Compute(Size::kEqual, a, b);
    case kWhere:
      if (a.known()) return a.Is(0) ? c : b;
      return a * b + (1 - a) * c;
    default:
      return 0;  // A function of bits, on what has none.
  }
}

}  // namespace convd::op
