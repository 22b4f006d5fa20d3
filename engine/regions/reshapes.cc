#include "engine/regions/reshapes.h"

#include <algorithm>
#include <optional>
#include <utility>

#include "engine/regions/lowerings.h"

namespace convd {
namespace {

// A tensor whose axes are factors of those of another shape.
struct Factored {
  LazyTensor tensor;
  std::vector<int> owners;  // For each of its axes, that of the other shape.
};

// Splits the axes of `tensor` where those of `shape` begin. Nothing if no
// strides do that, or if a map could not copy the result.
std::optional<Factored> Factor(const LazyTensor& tensor, const Shape& shape) {
  // A map takes six axes, and needs one of them for the words of a wide type.
  const size_t most_axes = SizeOf(tensor.type) > 4 ? 5 : 6;
  Shape factors;
  std::vector<int> owners;
  auto source = tensor.shape.rbegin();
  int64_t left = 1;  // Of the tensor's axes that have been taken so far.
  for (int axis = static_cast<int>(shape.size()); axis-- > 0;) {
    for (int64_t needed = shape[axis]; needed > 1;) {
      while (left == 1 || (left % needed != 0 && needed % left != 0))
        left *= *source++;
      const int64_t factor = std::min(left, needed);
      factors.insert(factors.begin(), factor);
      owners.insert(owners.begin(), axis);
      left /= factor;
      needed /= factor;
    }
  }
  std::optional<LazyTensor> split = Restrided(tensor, factors);
  if (!split || factors.size() > most_axes) return std::nullopt;
  return Factored{*std::move(split), std::move(owners)};
}

bool MayStayUnshaped(const Value* value) {
  const Node* reader = OnlyReaderOf(value);
  if (const auto* cast = reader != nullptr ? reader->As<op::Cast>() : nullptr;
      cast != nullptr && IsFloat(cast->dtype)) {
    reader = OnlyReaderOf(reader->output());
  }
  return reader != nullptr && (reader->As<op::Reshape>() != nullptr ||
                               reader->As<op::Transpose>() != nullptr ||
                               reader->As<op::Layer>() != nullptr);
}

// Whether `tensor` in `shape` is an image whose channels are contiguous.
bool HasChannelsLast(const LazyTensor& tensor, const Shape& shape) {
  const std::optional<Factored> factored = Factor(tensor, shape);
  return shape.size() >= 4 && factored &&
         factored->owners[factored->tensor.order().back()] == 1;
}

}  // namespace

const Node* OnlyReaderOf(const Value* value) {
  const Node* reader = nullptr;
  int64_t reads = value->is_output ? 2 : 0;
  for (const auto& [user, places] : value->users) {
    // The other users only measure it.
    if (const int64_t own = std::ranges::count(user->inputs, value); own > 0) {
      reader = user;
      reads += own;
    }
  }
  return reads == 1 ? reader : nullptr;
}

LazyTensor Shaped(NodeBuilder& build, const LazyTensor& tensor,
                  const Shape& shape, const Order& order) {
  if (std::optional<LazyTensor> view = Restrided(tensor, shape))
    return *std::move(view);
  const std::optional<Factored> factored = Factor(tensor, shape);
  if (!factored) return build.Reshaped(tensor, shape);
  LazyTensor y = build.Allocate({tensor.type, shape}, order);
  build.Write(factored->tensor, Restrided(y, factored->tensor.shape)->view());
  return y;
}

LazyTensor Lower(const op::Reshape& /*reshape*/, NodeBuilder& build) {
  const LazyTensor& x = build.input(0);
  const Shape& shape = build.output().shape;
  if (std::optional<LazyTensor> view = Restrided(x, shape))
    return *std::move(view);
  const Value* y = build.node().output();
  if (MayStayUnshaped(y)) return x;
  const bool stays_last =
      build.channels_last() && !y->is_output && HasChannelsLast(x, shape);
  return Shaped(
      build, x, shape,
      stays_last ? ChannelsLast(shape.size()) : RowMajor(shape.size()));
}

LazyTensor Lower(const op::Transpose& transpose, NodeBuilder& build) {
  const LazyTensor& x = build.input(0);
  const Shape shape = build.operands().shape(0);
  const std::vector<int> axes = *transpose.Order();
  if (x.shape != shape && MayStayUnshaped(build.node().output())) {
    if (const std::optional<Factored> factored = Factor(x, shape)) {
      std::vector<int> factors;
      for (const int axis : axes) {
        for (int i = 0; i < factored->tensor.rank(); ++i) {
          if (factored->owners[i] == axis) factors.push_back(i);
        }
      }
      return Transposed(factored->tensor, factors);
    }
  }
  return Transposed(build.Reshaped(x, shape), axes);
}

}  // namespace convd
