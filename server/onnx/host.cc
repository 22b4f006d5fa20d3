#include "server/onnx/host.h"

#include <cmath>
#include <utility>

#include "server/fold/numbers.h"

namespace convd::importer {
namespace {

// Sums, differences and products of integers wrap, as they do in ONNX Runtime.
std::optional<int64_t> ComputeBits(SizeOperation operation, const Scalar& a,
                                   const Scalar& b) {
  if (!a.bits || !b.bits) return std::nullopt;
  const auto x = static_cast<uint64_t>(*a.bits);
  const auto y = static_cast<uint64_t>(*b.bits);
  if (operation == SizeOperation::kAdd) return x + y;
  if (operation == SizeOperation::kSubtract) return x - y;
  if (operation == SizeOperation::kMultiply) return x * y;
  return std::nullopt;
}

}  // namespace

Scalar AsType(const Scalar& x, DataType type) {
  if (x.known() || type == DataType::kFloat64) return x;
  if (!IsInteger(type)) return Compute(SizeOperation::kToFloat32, x);
  Scalar whole = Compute(SizeOperation::kTruncate, x);
  if (SizeOf(type) >= 4) return whole;  // It holds any tensor's size.
  const double period = std::exp2(8 * SizeOf(type));
  const double lowest = Name(type).starts_with("int") ? -period / 2 : 0;
  return whole -
         Compute(SizeOperation::kFloor, (whole - lowest) / period) * period;
}

Scalar Compute(SizeOperation operation, const Scalar& a, const Scalar& b) {
  if (a.known() && b.known()) {
    Scalar result = convd::Compute(operation, a.number, b.number);
    result.bits = ComputeBits(operation, a, b);
    return result;
  }
  if (a.terms.size() > kMaxSizeTerms) return a;
  if (b.terms.size() > kMaxSizeTerms) return b;
  Size terms = a.known() ? Size{a.number} : a.terms;
  if (!IsUnary(operation)) {
    if (b.known()) terms.emplace_back(b.number);
    terms.insert(terms.end(), b.terms.begin(), b.terms.end());
  }
  terms.emplace_back(operation);
  return Scalar(std::move(terms));
}

Scalar operator+(const Scalar& a, const Scalar& b) {
  if (a.Is(0)) return b;
  return b.Is(0) ? a : Compute(SizeOperation::kAdd, a, b);
}

Scalar operator-(const Scalar& a, const Scalar& b) {
  return Compute(SizeOperation::kSubtract, a, b);
}

Scalar operator*(const Scalar& a, const Scalar& b) {
  if (a.Is(1)) return b;
  return b.Is(1) ? a : Compute(SizeOperation::kMultiply, a, b);
}

Scalar operator/(const Scalar& a, const Scalar& b) {
  return Compute(SizeOperation::kDivide, a, b);
}

Scalar Host::At(int64_t index) const {
  const auto formula = formulas.find(index);
  if (formula != formulas.end()) return Scalar(formula->second);
  Scalar element = NumberAt(data, desc.type, index);
  if (IsInteger(desc.type)) element.bits = IntegerAt(data, desc.type, index);
  return element;
}

void Host::Set(int64_t index, Scalar value) {
  if (value.bits && IsInteger(desc.type)) {
    SetInteger(data, desc.type, index, *value.bits);
  } else if (value.known()) {
    SetNumber(data, desc.type, index, value.number);
  } else {
    formulas[index] = std::move(value.terms);
  }
}

}  // namespace convd::importer
