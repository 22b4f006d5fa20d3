// The size of an axis, which may depend on sizes that only a request will give.
#ifndef CONVD_GRAPH_DIM_H_
#define CONVD_GRAPH_DIM_H_

#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <vector>

namespace convd {

// A polynomial of symbols with whole coefficients, such as 49 * batch. What no
// polynomial can say, such as a rounded quotient, becomes a symbol named after
// its formula. So equal Dims are equal in every request, and unequal ones may
// still be. Arithmetic on fixed sizes is exact, and saturates at 2^62.
class Dim {
 public:
  // NOLINTNEXTLINE(google-explicit-constructor): a number is a size.
  Dim(int64_t value = 0) : constant_(value) {}

  // Symbols of one name are equal.
  static Dim Symbol(std::string name, double low, double high);
  // A symbol for the size of some axis.
  static Dim Free(std::string name);

  bool fixed() const { return terms_.empty(); }
  int64_t value() const { return constant_; }  // If it is fixed.
  bool Is(int64_t number) const { return fixed() && constant_ == number; }

  // No request takes it outside these bounds.
  double low() const { return Bounds().first; }
  double high() const { return Bounds().second; }

  // The same number, once it is known to be the size of an axis. A sum becomes
  // one symbol, so that products of such sizes can be divided again.
  Dim AsAxis() const;

  std::string ToString() const;

  bool operator==(const Dim&) const = default;
  friend Dim operator+(Dim a, const Dim& b);
  friend Dim operator*(const Dim& a, const Dim& b);
  friend std::optional<Dim> ExactQuotient(const Dim& a, const Dim& b);
  friend Dim FloorDiv(const Dim& a, const Dim& b);

 private:
  struct Factor {
    std::string name;
    double low = 0;
    double high = 0;

    bool operator==(const Factor& other) const { return name == other.name; }
    auto operator<=>(const Factor& other) const { return name <=> other.name; }
  };
  using Monomial = std::vector<Factor>;  // Sorted.

  std::pair<double, double> Bounds() const;
  void Add(const Monomial& monomial, int64_t coefficient);
  // With the constant as the empty monomial.
  std::map<Monomial, int64_t> AllTerms() const;
  // Itself, or a symbol if it has grown too long to compute with.
  Dim Shortened() &&;

  int64_t constant_ = 0;
  std::map<Monomial, int64_t> terms_;
};

Dim operator+(Dim a, const Dim& b);
Dim operator*(const Dim& a, const Dim& b);
inline Dim operator-(const Dim& a, const Dim& b) { return a + b * -1; }

// a / b, if that is seen to be whole in every request.
std::optional<Dim> ExactQuotient(const Dim& a, const Dim& b);
// `b` must be positive.
Dim FloorDiv(const Dim& a, const Dim& b);
Dim Min(const Dim& a, const Dim& b);
Dim Max(const Dim& a, const Dim& b);

// Whether that is so in every request.
inline bool AlwaysBelow(const Dim& a, const Dim& b) {
  return (a - b).high() < 0;
}
inline bool AlwaysDiffer(const Dim& a, const Dim& b) {
  return AlwaysBelow(a, b) || AlwaysBelow(b, a);
}

void AbslStringify(auto& sink, const std::same_as<Dim> auto& dim) {
  sink.Append(dim.ToString());
}

}  // namespace convd

#endif  // CONVD_GRAPH_DIM_H_
