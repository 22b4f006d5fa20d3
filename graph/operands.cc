#include "graph/operands.h"

#include <algorithm>
#include <cmath>
#include <limits>

#include "absl/strings/str_format.h"
#include "common/invalid.h"
#include "common/status_macros.h"

namespace convd {
namespace {

using enum SizeOperation;

// A part of a formula: a number, or else numerator / denominator. A formula is
// computed in float64, so only what that gives exactly is kept as a polynomial:
// whole numbers, and one division that is then rounded. All else is a symbol.
struct Partial {
  std::optional<double> number;
  Dim numerator;
  Dim denominator = 1;
  bool exact = true;

  static Partial Of(double x) {
    if (x == std::floor(x) && std::abs(x) <= kPastAnySize) {
      return {x, static_cast<int64_t>(x)};
    }
    Partial partial = Unknown(absl::StrFormat("%.17g", x), false);
    partial.number = x;
    return partial;
  }
  static Partial Whole(const Dim& dim) {
    if (dim.fixed()) return Of(static_cast<double>(dim.value()));
    return {.numerator = dim};
  }
  static Partial Unknown(std::string name, bool whole) {
    constexpr double kAny = std::numeric_limits<double>::max();
    return {.numerator = Dim::Symbol(std::move(name), -kAny, kAny),
            .exact = whole};
  }

  bool whole() const { return exact && denominator.Is(1); }
  std::string text() const {
    return denominator.Is(1)
               ? numerator.ToString()
               : absl::StrCat("(", numerator, ")/(", denominator, ")");
  }
};

Partial Combine(SizeOperation operation, const Partial& a, const Partial& b) {
  if (a.number && b.number) {
    return Partial::Of(Compute(operation, *a.number, *b.number).number);
  }
  const Dim& x = a.numerator;
  const Dim& y = b.numerator;
  if (a.whole() && b.whole()) {
    if (operation == kAdd) return Partial::Whole(x + y);
    if (operation == kSubtract) return Partial::Whole(x - y);
    if (operation == kMultiply) return Partial::Whole(x * y);
    if (operation == kMinimum) return Partial::Whole(Min(x, y));
    if (operation == kMaximum) return Partial::Whole(Max(x, y));
    if (operation == kEqual && (x == y || AlwaysDiffer(x, y))) {
      return Partial::Of(x == y ? 1 : 0);
    }
    if (operation == kLess && (AlwaysBelow(x, y) || AlwaysBelow(y, x + 1))) {
      return Partial::Of(AlwaysBelow(x, y) ? 1 : 0);
    }
    if (operation == kDivide && y.low() > 0) {
      const std::optional<Dim> quotient = ExactQuotient(x, y);
      return quotient ? Partial::Whole(*quotient)
                      : Partial{.numerator = x, .denominator = y};
    }
  }
  const bool rounds =
      operation == kFloor || operation == kCeil || operation == kTruncate;
  if (rounds && a.whole()) return a;
  if (rounds && a.exact && (operation != kTruncate || x.low() >= 0)) {
    const Dim nudge = operation == kCeil ? a.denominator - 1 : 0;
    return Partial::Whole(FloorDiv(x + nudge, a.denominator));
  }
  return Partial::Unknown(
      absl::StrCat(RowOf(operation, kSizeOperations).name, "(", a.text(),
                   IsUnary(operation) ? "" : "," + b.text(), ")"),
      rounds);
}

absl::StatusOr<Partial> Evaluate(const Scalar& scalar,
                                 const Operands::TypeLookup& lookup) {
  std::vector<Partial> stack;
  if (scalar.known()) stack.push_back(Partial::Of(scalar.number));
  for (const Term& term : scalar.formula) {
    if (const auto* number = std::get_if<double>(&term)) {
      stack.push_back(Partial::Of(*number));
    } else if (const auto* measured = std::get_if<AxisOf>(&term)) {
      const TensorType* type = lookup(measured->value);
      if (type == nullptr) {
        stack.push_back(Partial::Whole(Dim::Free(
            absl::StrCat("value", measured->value, ".", measured->axis))));
        continue;
      }
      ASSIGN_OR_RETURN(const int axis,
                       ResolveAxis(measured->axis, type->rank()));
      stack.push_back(Partial::Whole(type->shape[axis]));
    } else {
      const auto operation = std::get<SizeOperation>(term);
      const Partial b = stack.back();
      if (!IsUnary(operation)) stack.pop_back();
      stack.back() = Combine(operation, stack.back(), b);
    }
  }
  if (stack[0].number && std::isnan(*stack[0].number)) {
    return Invalid("a size is not a number");
  }
  return stack[0];
}

}  // namespace

bool Operands::all_constant() const {
  return std::ranges::all_of(inputs_, &TensorType::constant);
}

absl::StatusOr<std::optional<double>> Operands::Number(
    const Scalar& scalar) const {
  ASSIGN_OR_RETURN(const Partial result, Evaluate(scalar, lookup_));
  return result.number;
}

absl::StatusOr<Dim> Operands::Integer(const Scalar& scalar) const {
  ASSIGN_OR_RETURN(const Partial result, Evaluate(scalar, lookup_));
  if (!result.number) {
    return result.whole() ? result.numerator
                          : Partial::Unknown(result.text(), true).numerator;
  }
  const double number = std::clamp(*result.number, -kPastAnySize, kPastAnySize);
  if (number != std::floor(number)) {
    return Invalid("a size is ", number, ", but must be a whole number");
  }
  return Dim(static_cast<int64_t>(number));
}

absl::StatusOr<SymbolicShape> Operands::Integers(const Scalars& scalars) const {
  SymbolicShape integers;
  for (const Scalar& scalar : scalars) {
    ASSIGN_OR_RETURN(integers.emplace_back(), Integer(scalar));
  }
  return integers;
}

absl::Status Operands::NeedFloat(size_t input) const {
  const DataType type = inputs_[input]->element;
  if (on_host() || IsFloat(type)) return absl::OkStatus();
  return Invalid("input.dtype is ", Name(type), ", but ", name_,
                 " takes float32 or float16");
}

absl::Status Operands::NeedAtMost32Bits(size_t input) const {
  const DataType type = inputs_[input]->element;
  if (on_host() || SizeOf(type) <= 4) return absl::OkStatus();
  return Invalid("input.dtype is ", Name(type), ", but ", name_,
                 " takes no 64-bit type");
}

absl::StatusOr<DataType> Operands::CommonFloat() const {
  if (on_host() && !IsReal(inputs_[0]->element)) return inputs_[0]->element;
  const bool constant = all_constant();
  DataType common = DataType::kFloat16;
  for (size_t input = 0; input < size(); ++input) {
    RETURN_IF_ERROR(NeedFloat(input));
    const TensorType& type = *inputs_[input];
    if (type.constant == constant && IsReal(type.element) &&
        SizeOf(type.element) > SizeOf(common)) {
      common = type.element;
    }
  }
  return common;
}

absl::Status Operands::NeedAtMost(std::string_view what, const Dim& size,
                                  int64_t limit) const {
  if (on_host() || !AlwaysBelow(limit, size)) return absl::OkStatus();
  return absl::ResourceExhaustedError(absl::StrCat(
      what, " has ", size, " cells, which passes the limit of ", limit));
}

}  // namespace convd
