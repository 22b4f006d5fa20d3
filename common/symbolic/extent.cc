#include "common/symbolic/extent.h"

#include <algorithm>
#include <cmath>
#include <iterator>

#include "common/tensor.h"

namespace convd {

Extent ExtentAlgebra::Compute(SizeOperation operation, const Extent& a,
                              const Extent& b) {
  using enum SizeOperation;
  Extent result{convd::Compute(operation, a.factor, b.factor)};
  if (a.fixed() && (b.fixed() || IsUnary(operation))) return result;
  if (operation == kFloor || operation == kCeil || operation == kTruncate) {
    return a;
  }
  const auto symbols = std::back_inserter(result.symbols);
  if (operation == kMultiply) {
    std::ranges::merge(a.symbols, b.symbols, symbols);
  } else if (operation == kDivide &&
             std::ranges::includes(a.symbols, b.symbols)) {
    std::ranges::set_difference(a.symbols, b.symbols, symbols);
  } else {
    return Unknown();
  }
  const bool is_size =
      result.factor == std::floor(result.factor) && result.factor >= 1 &&
      result.factor <= kMaxTensorElements && result.symbols.size() <= kMaxRank;
  return is_size ? result : Unknown();
}

Extent ExtentAlgebra::Product(std::span<const Extent> extents) {
  Extent product;
  for (const Extent& extent : extents) {
    product = Compute(SizeOperation::kMultiply, product, extent);
  }
  return product;
}

Extents ExtentAlgebra::Broadcast(const Extents& a, const Extents& b) {
  Extents result = a.size() < b.size() ? b : a;
  const Extents& shorter = a.size() < b.size() ? a : b;
  auto size = result.end() - std::ssize(shorter);
  for (const Extent& other : shorter) {
    if (size->Is(1) || (other.fixed() && !other.Is(1))) {
      *size = other;
    } else if (!size->fixed() && !other.fixed() && *size != other) {
      *size = Unknown();  // Either may be 1.
    }
    ++size;
  }
  return result;
}

}  // namespace convd
