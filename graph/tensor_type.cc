#include "graph/tensor_type.h"

#include <algorithm>
#include <numeric>

#include "absl/strings/str_join.h"
#include "common/invalid.h"
#include "common/status_macros.h"

namespace convd {

bool IsFixed(const SymbolicShape& shape) {
  return std::ranges::all_of(shape, &Dim::fixed);
}

Shape ToShape(const SymbolicShape& shape, int64_t free) {
  Shape sizes;
  sizes.reserve(shape.size());
  for (const Dim& dim : shape)
    sizes.push_back(dim.fixed() ? dim.value() : free);
  return sizes;
}

std::string ToString(const SymbolicShape& shape) {
  return absl::StrCat("[", absl::StrJoin(shape, ", "), "]");
}

Dim Product(std::span<const Dim> sizes) {
  Dim product = 1;
  for (const Dim& size : sizes) product = product * size;
  return product;
}

TensorType TypeOfInput(size_t index, const TensorDesc& desc) {
  TensorType type = TypeOf(desc);
  for (int axis = 0; axis < type.rank(); ++axis) {
    if (desc.shape[axis] == -1) {
      type.shape[axis] = Dim::Free(absl::StrCat("in", index, ".", axis));
    }
  }
  return type;
}

std::string ToString(const TensorType& type) {
  std::string text =
      absl::StrCat(Name(type.element), " ", ToString(type.shape));
  if (type.quantization) {
    absl::StrAppend(&text, " scale ", type.quantization->scale, " zero point ",
                    type.quantization->zero_point);
  }
  return text;
}

absl::StatusOr<SymbolicShape> Broadcast(const SymbolicShape& a,
                                        const SymbolicShape& b) {
  SymbolicShape result = a.size() < b.size() ? b : a;
  const SymbolicShape& shorter = a.size() < b.size() ? a : b;
  auto next = result.end() - std::ssize(shorter);
  for (const Dim& other : shorter) {
    Dim& size = *next++;
    if (other.Is(1) || other == size) continue;
    if (size.fixed() && other.fixed() && !size.Is(1)) {
      return Invalid("the shapes ", ToString(a), " and ", ToString(b),
                     " do not broadcast");
    }
    if (size.Is(1) || other.fixed()) {
      size = other;
    } else if (!size.fixed()) {
      size = Max(size, other);  // Either may be 1.
    }
  }
  return result;
}

absl::StatusOr<int> ResolveAxis(int64_t axis, size_t rank) {
  const auto count = static_cast<int64_t>(rank);
  if (axis < -count || axis >= count) {
    return Invalid("axis ", axis, " is out of range for a tensor of ", rank,
                   " axes");
  }
  return static_cast<int>(axis < 0 ? axis + count : axis);
}

absl::StatusOr<std::vector<int>> ResolveAxes(const Shape& axes, size_t rank) {
  std::vector<int> resolved;
  for (const int64_t axis : axes) {
    ASSIGN_OR_RETURN(resolved.emplace_back(), ResolveAxis(axis, rank));
    if (std::ranges::count(resolved, resolved.back()) > 1) {
      return Invalid("axis ", axis, " is named twice");
    }
  }
  return resolved;
}

std::vector<int> AxesFrom(int first, int count) {
  std::vector<int> axes(count);
  std::iota(axes.begin(), axes.end(), first);
  return axes;
}

}  // namespace convd
