// Arithmetic on sizes of which only a request will give the values.
#ifndef CONVD_COMMON_SYMBOLIC_EXTENT_H_
#define CONVD_COMMON_SYMBOLIC_EXTENT_H_

#include <span>
#include <vector>

#include "common/size.h"

namespace convd {

// A number times some unknowns, such as 49 * batch. That is enough to see that
// flattening [batch, 7, 7] to [batch, -1] always gives 49 columns.
struct Extent {
  double factor = 1;         // Whole and positive, if there are symbols.
  std::vector<int> symbols;  // Sorted. One may repeat.

  bool fixed() const { return symbols.empty(); }
  bool Is(double number) const { return fixed() && factor == number; }
  bool operator==(const Extent&) const = default;
};

using Extents = std::vector<Extent>;

// Hands out symbols. A result that is no such product gets a new one.
class ExtentAlgebra {
 public:
  Extent Unknown() { return {1, {next_symbol_++}}; }

  // `b` means nothing to a unary operation.
  Extent Compute(SizeOperation operation, const Extent& a,
                 const Extent& b = {});
  Extent Product(std::span<const Extent> extents);
  // As NumPy broadcasts, given that the two shapes do.
  Extents Broadcast(const Extents& a, const Extents& b);

 private:
  int next_symbol_ = 0;
};

}  // namespace convd

#endif  // CONVD_COMMON_SYMBOLIC_EXTENT_H_
