#include "graph/dim.h"

#include <algorithm>
#include <cmath>
#include <functional>
#include <iterator>
#include <utility>

#include "absl/strings/str_cat.h"
#include "common/tensor.h"
#include "graph/data_sizes.h"

namespace convd {
namespace {

constexpr size_t kMaxTerms = 16;
constexpr size_t kMaxDegree = 8;
constexpr size_t kLongestName = 48;
constexpr double kFarthest = 0x1p62;

int64_t Saturated(__int128 x) {
  constexpr auto kLimit = static_cast<int64_t>(kFarthest);
  return static_cast<int64_t>(std::clamp<__int128>(x, -kLimit, kLimit));
}

int64_t Floored(int64_t a, int64_t b) { return a / b - (a % b < 0 ? 1 : 0); }

}  // namespace

Dim Dim::Symbol(std::string name, double low, double high) {
  low = std::clamp(low, -kFarthest, kFarthest);
  high = std::clamp(high, -kFarthest, kFarthest);
  if (low == high) return static_cast<int64_t>(low);
  // Names nest, and would otherwise grow with the depth of the graph.
  if (name.size() > kLongestName) {
    name = absl::StrCat(HasDataMark(name) ? kDataMark : "", "size_",
                        absl::Hex(std::hash<std::string>()(name)));
  }
  Dim dim;
  dim.terms_[{{std::move(name), low, high}}] = 1;
  return dim;
}

Dim Dim::Free(std::string name) {
  const double least = HasDataMark(name) ? 0 : 1;
  return Symbol(std::move(name), least, kMaxTensorElements);
}

std::pair<double, double> Dim::Bounds() const {
  auto low = static_cast<double>(constant_);
  double high = low;
  for (const auto& [monomial, coefficient] : terms_) {
    auto least = static_cast<double>(coefficient);
    double most = least;
    for (const Factor& factor : monomial) {
      std::tie(least, most) =
          std::minmax({least * factor.low, least * factor.high,
                       most * factor.low, most * factor.high});
    }
    low += least;
    high += most;
  }
  return {low, high};
}

Dim Dim::AsAxis() const {
  if (fixed() || (AllTerms().size() == 1 && low() >= 1)) return *this;
  const double least = DependsOnData(*this) ? 0 : 1;
  if (AllTerms().size() == 1 && low() >= least) return *this;
  return Symbol(absl::StrCat("(", ToString(), ")"), std::max(low(), least),
                std::max(high(), least));
}

std::string Dim::ToString() const {
  std::string text;
  for (const auto& [monomial, coefficient] : terms_) {
    if (!text.empty() && coefficient > 0) text += '+';
    if (coefficient != 1) absl::StrAppend(&text, coefficient, "*");
    for (const Factor& factor : monomial) {
      absl::StrAppend(&text, &factor == &monomial.front() ? "" : "*",
                      factor.name);
    }
  }
  if (fixed() || constant_ != 0) {
    absl::StrAppend(&text, !fixed() && constant_ > 0 ? "+" : "", constant_);
  }
  return text;
}

void Dim::Add(const Monomial& monomial, int64_t coefficient) {
  int64_t& sum = monomial.empty() ? constant_ : terms_[monomial];
  sum = Saturated(static_cast<__int128>(sum) + coefficient);
  if (sum == 0) terms_.erase(monomial);
}

std::map<Dim::Monomial, int64_t> Dim::AllTerms() const {
  std::map<Monomial, int64_t> terms = terms_;
  if (constant_ != 0) terms[{}] = constant_;
  return terms;
}

Dim Dim::Shortened() && {
  const auto is_long = [](const auto& term) {
    return term.first.size() > kMaxDegree;
  };
  if (terms_.size() <= kMaxTerms && std::ranges::none_of(terms_, is_long)) {
    return std::move(*this);
  }
  return Symbol(absl::StrCat("(", ToString(), ")"), low(), high());
}

Dim operator+(Dim a, const Dim& b) {
  a.Add({}, b.constant_);
  for (const auto& [monomial, coefficient] : b.terms_) {
    a.Add(monomial, coefficient);
  }
  return std::move(a).Shortened();
}

Dim operator*(const Dim& a, const Dim& b) {
  if (a.fixed() && b.fixed()) {
    return Saturated(static_cast<__int128>(a.constant_) * b.constant_);
  }
  Dim product;
  for (const auto& [left, x] : a.AllTerms()) {
    for (const auto& [right, y] : b.AllTerms()) {
      Dim::Monomial both;
      std::merge(left.begin(), left.end(), right.begin(), right.end(),
                 std::back_inserter(both));
      product.Add(both, Saturated(static_cast<__int128>(x) * y));
    }
  }
  return std::move(product).Shortened();
}

std::optional<Dim> ExactQuotient(const Dim& a, const Dim& b) {
  const auto divisors = b.AllTerms();
  if (divisors.size() != 1) return std::nullopt;
  const auto& [factors, divisor] = *divisors.begin();
  Dim quotient;
  for (const auto& [monomial, coefficient] : a.AllTerms()) {
    Dim::Monomial rest;
    std::set_difference(monomial.begin(), monomial.end(), factors.begin(),
                        factors.end(), std::back_inserter(rest));
    if (rest.size() + factors.size() != monomial.size() ||
        coefficient % divisor != 0) {
      return std::nullopt;
    }
    quotient.Add(rest, coefficient / divisor);
  }
  return quotient;
}

Dim FloorDiv(const Dim& a, const Dim& b) {
  if (a.fixed() && b.fixed()) return Floored(a.constant_, b.constant_);
  if (!b.fixed()) {
    // The symbols may cancel, and leave a number to divide by.
    const int64_t number = std::abs(b.terms_.begin()->second);
    if (const auto scaled = ExactQuotient(a * number, b)) {
      return FloorDiv(*scaled, number);
    }
    return Dim::Symbol(absl::StrCat("floor((", a, ")/(", b, "))"),
                       std::min(a.low(), 0.0), std::max(a.high(), 0.0));
  }
  const int64_t divisor = b.constant_;
  Dim whole = Floored(a.constant_, divisor);
  for (const auto& [monomial, coefficient] : a.terms_) {
    if (coefficient % divisor == 0) whole.Add(monomial, coefficient / divisor);
  }
  const Dim rest = a - whole * divisor;
  const auto by = static_cast<double>(divisor);
  return whole + Dim::Symbol(absl::StrCat("floor((", rest, ")/", divisor, ")"),
                             std::floor(rest.low() / by),
                             std::floor(rest.high() / by));
}

Dim Min(const Dim& a, const Dim& b) {
  if ((a - b).high() <= 0) return a;
  if ((a - b).low() >= 0) return b;
  return Dim::Symbol(absl::StrCat("min(", a, ",", b, ")"),
                     std::min(a.low(), b.low()), std::min(a.high(), b.high()));
}

Dim Max(const Dim& a, const Dim& b) {
  if ((a - b).high() <= 0) return b;
  if ((a - b).low() >= 0) return a;
  return Dim::Symbol(absl::StrCat("max(", a, ",", b, ")"),
                     std::max(a.low(), b.low()), std::max(a.high(), b.high()));
}

}  // namespace convd
