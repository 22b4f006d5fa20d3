// The functions of infer.h that work on shapes alone, with no node.
#include <algorithm>
#include <cstdlib>

#include "common/infer.h"
#include "common/invalid.h"

namespace convd {

absl::StatusOr<Shape> Broadcast(const Shape& a, const Shape& b) {
  Shape result = a.size() < b.size() ? b : a;
  const Shape& other = a.size() < b.size() ? a : b;
  auto size = result.end() - std::ssize(other);
  for (const int64_t other_size : other) {
    if (*size == 1) *size = other_size;
    if (*size++ != other_size && other_size != 1) {
      return Invalid("the shapes ", ToString(a), " and ", ToString(b),
                     " do not broadcast");
    }
  }
  return result;
}

SliceRange ResolveSlice(int64_t start, int64_t end, int64_t step,
                        int64_t size) {
  const int64_t low = step < 0 ? -1 : 0;
  const auto place = [&](int64_t index) {
    return std::clamp(index < 0 ? index + size : index, low, size + low);
  };
  step = std::clamp(step, -size - 1, size + 1);
  const int64_t span = (place(end) - place(start)) * (step < 0 ? -1 : 1);
  const int64_t count = span <= 0 ? 0 : (span - 1) / std::abs(step) + 1;
  return {place(start), count, count > 1 ? step : 1};
}

absl::StatusOr<Shape> ResolveReshape(const Shape& input, Shape wanted) {
  const auto mismatch = [&, text = ToString(wanted)] {
    return Invalid("the shape ", ToString(input), " cannot become ", text);
  };
  int64_t left = TensorDesc{.shape = input}.elements();
  int64_t* open = nullptr;
  bool empty = false;
  for (size_t axis = 0; axis < wanted.size(); ++axis) {
    int64_t& size = wanted[axis];
    if (size == 0 && axis < input.size()) size = input[axis];
    if (size == -1 && open == nullptr) {
      open = &size;
    } else if (size > 0 && left % size == 0) {
      left /= size;
    } else if (size == 0 && left == 0) {
      empty = true;
    } else {
      return mismatch();
    }
  }
  if (open != nullptr) *open = left;
  if (open == nullptr && left != 1 && !empty) return mismatch();
  return wanted;
}

absl::StatusOr<std::vector<int>> ResolveAxes(const Shape& axes, size_t rank) {
  const auto count = static_cast<int64_t>(rank);
  std::vector<int> resolved;
  for (const int64_t axis : axes) {
    if (axis < -count || axis >= count) {
      return Invalid("axis ", axis, " is out of range for a tensor of ", rank,
                     " axes");
    }
    resolved.push_back(static_cast<int>(axis < 0 ? axis + count : axis));
    if (std::ranges::count(resolved, resolved.back()) > 1) {
      return Invalid("axis ", axis, " is named twice");
    }
  }
  return resolved;
}

}  // namespace convd
