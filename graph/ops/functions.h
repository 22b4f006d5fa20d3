// The functions that op::Elementwise applies, and their values on the host.
#ifndef CONVD_GRAPH_OPS_FUNCTIONS_H_
#define CONVD_GRAPH_OPS_FUNCTIONS_H_

#include <array>
#include <cstdint>
#include <span>
#include <string_view>

#include "common/data_type.h"
#include "graph/scalar.h"

namespace convd::op {

// Kernels see each as a macro, such as ELEMENTWISE_ADD.
enum class Function : uint8_t {
  kAdd,
  kSubtract,
  kMultiply,
  kDivide,  // Integers round towards zero, and give 0 for a divisor of 0.
  kPower,
  kMinimum,
  kMaximum,
  kPrelu,
  kExp,
  kLog,
  kErf,
  kFloor,
  kCeil,
  kRound,
  kModulo,     // With the sign of the divisor, as in Python.
  kRemainder,  // With the sign of the dividend, as in C.
  kSign,
  kSin,
  kCos,
  kTan,
  kAsin,
  kAcos,
  kAtan,
  kSinh,
  kCosh,
  kAsinh,
  kAcosh,
  kAtanh,
  kIsNan,
  kEqual,
  kLess,
  kLessOrEqual,
  kAnd,
  kOr,
  kXor,
  kBitAnd,
  kBitOr,
  kBitXor,
  kShiftLeft,  // A shift by the width of the type or more gives 0.
  kShiftRight,
  kWhere,  // Of a condition, what it gives if true, and what if false.
};

// The element types that a function takes on a device.
enum class Domain : uint8_t { kFloats, kNumbers, kIntegers, kBools, kAny };

struct FunctionTraits {
  Function value;
  std::string_view name;
  int inputs;
  Domain domain = Domain::kFloats;
  bool takes_formulas = false;  // The host can apply it to sizes.
  bool gives_bool = false;
};

inline constexpr auto kFunctions = std::to_array<FunctionTraits>({
    {Function::kAdd, "add", 2, Domain::kNumbers, true},
    {Function::kSubtract, "subtract", 2, Domain::kNumbers, true},
    {Function::kMultiply, "multiply", 2, Domain::kNumbers, true},
    {Function::kDivide, "divide", 2, Domain::kNumbers, true},
    {Function::kPower, "power", 2, Domain::kNumbers, true},
    {Function::kMinimum, "minimum", 2, Domain::kNumbers, true},
    {Function::kMaximum, "maximum", 2, Domain::kNumbers, true},
    {Function::kPrelu, "prelu", 2},
    {Function::kExp, "exp", 1},
    {Function::kLog, "log", 1},
    {Function::kErf, "erf", 1},
    {Function::kFloor, "floor", 1, Domain::kFloats, true},
    {Function::kCeil, "ceil", 1, Domain::kFloats, true},
    {Function::kRound, "round", 1},
    {Function::kModulo, "modulo", 2, Domain::kNumbers, true},
    {Function::kRemainder, "remainder", 2, Domain::kNumbers, true},
    {Function::kSign, "sign", 1, Domain::kNumbers, true},
    {Function::kSin, "sin", 1},
    {Function::kCos, "cos", 1},
    {Function::kTan, "tan", 1},
    {Function::kAsin, "asin", 1},
    {Function::kAcos, "acos", 1},
    {Function::kAtan, "atan", 1},
    {Function::kSinh, "sinh", 1},
    {Function::kCosh, "cosh", 1},
    {Function::kAsinh, "asinh", 1},
    {Function::kAcosh, "acosh", 1},
    {Function::kAtanh, "atanh", 1},
    {Function::kIsNan, "is_nan", 1, Domain::kFloats, false, true},
    {Function::kEqual, "equal", 2, Domain::kAny, true, true},
    {Function::kLess, "less", 2, Domain::kAny, true, true},
    {Function::kLessOrEqual, "less_or_equal", 2, Domain::kAny, true, true},
    {Function::kAnd, "and", 2, Domain::kBools, true},
    {Function::kOr, "or", 2, Domain::kBools, true},
    {Function::kXor, "xor", 2, Domain::kBools, true},
    {Function::kBitAnd, "bit_and", 2, Domain::kIntegers},
    {Function::kBitOr, "bit_or", 2, Domain::kIntegers},
    {Function::kBitXor, "bit_xor", 2, Domain::kIntegers},
    {Function::kShiftLeft, "shift_left", 2, Domain::kIntegers},
    {Function::kShiftRight, "shift_right", 2, Domain::kIntegers},
    {Function::kWhere, "where", 3, Domain::kAny, true},
});

// Integers are exact, and wrap. `b` and `c` mean nothing to a function of fewer
// inputs.
Scalar ValueOf(Function function, const Scalar& a, const Scalar& b = {},
               const Scalar& c = {});

}  // namespace convd::op

#endif  // CONVD_GRAPH_OPS_FUNCTIONS_H_
