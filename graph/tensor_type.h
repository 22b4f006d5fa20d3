// What is known of a value without its data, and arithmetic on shapes and axes.
#ifndef CONVD_GRAPH_TENSOR_TYPE_H_
#define CONVD_GRAPH_TENSOR_TYPE_H_

#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "common/tensor.h"
#include "graph/dim.h"

namespace convd {

using SymbolicShape = std::vector<Dim>;

inline SymbolicShape Symbolic(const Shape& shape) {
  return {shape.begin(), shape.end()};
}

bool IsFixed(const SymbolicShape& shape);
// With `free` for each size that is not fixed.
Shape ToShape(const SymbolicShape& shape, int64_t free = -1);
std::string ToString(const SymbolicShape& shape);
Dim Product(std::span<const Dim> sizes);

// real = scale * (stored - zero_point)
struct ValueQuantization {
  float scale = 1;
  int32_t zero_point = 0;

  bool operator==(const ValueQuantization&) const = default;
};

struct TensorType {
  DataType element = DataType::kFloat32;
  SymbolicShape shape;
  // It depends on no input's data, though it may on their shapes.
  bool constant = false;
  // A quantized layer's output has one, and what only moves it keeps that.
  std::optional<ValueQuantization> quantization;

  int rank() const { return static_cast<int>(shape.size()); }
  // With -1 for each size that is not fixed.
  TensorDesc desc() const { return {element, ToShape(shape)}; }
  TensorType WithShape(SymbolicShape other) const {
    return {element, std::move(other), constant, quantization};
  }

  bool operator==(const TensorType&) const = default;
};

inline TensorType TypeOf(const TensorDesc& desc) {
  return {desc.type, Symbolic(desc.shape)};
}

// That of input `index` of a graph, with a symbol for each size of -1.
TensorType TypeOfInput(size_t index, const TensorDesc& desc);

std::string ToString(const TensorType& type);  // "float32 [in0.0, 3]"

// As NumPy broadcasts. An error means that the two never do.
absl::StatusOr<SymbolicShape> Broadcast(const SymbolicShape& a,
                                        const SymbolicShape& b);

// Each counted from the front. They must be distinct.
absl::StatusOr<std::vector<int>> ResolveAxes(const Shape& axes, size_t rank);
absl::StatusOr<int> ResolveAxis(int64_t axis, size_t rank);

// first, first + 1, ...
std::vector<int> AxesFrom(int first, int count);

}  // namespace convd

#endif  // CONVD_GRAPH_TENSOR_TYPE_H_
