// Tensors that are known before any request: weights, and arithmetic on shapes.
// Operators compute on them to fold constants.
#ifndef CONVD_GRAPH_HOST_TENSOR_H_
#define CONVD_GRAPH_HOST_TENSOR_H_

#include <cstdint>
#include <functional>
#include <map>
#include <span>
#include <string>
#include <vector>

#include "common/numbers.h"
#include "common/tensor.h"
#include "graph/scalar.h"

namespace convd {

// Unlike a device's tensor, it may be empty, or float64.
struct HostTensor {
  static HostTensor Zeros(const TensorDesc& desc) {
    return {desc, std::string(desc.bytes(), '\0')};
  }

  const Shape& shape() const { return desc.shape; }
  int rank() const { return static_cast<int>(desc.shape.size()); }
  int64_t size() const { return std::ssize(data) / SizeOf(desc.type); }

  // Of an element that is no formula.
  double Number(int64_t index) const {
    return NumberAt(data, desc.type, index);
  }
  Scalar At(int64_t index) const;
  void Set(int64_t index, Scalar value);
  // It converts the element if `from` has another type.
  void Copy(int64_t index, const HostTensor& from, int64_t from_index);

  TensorDesc desc;
  std::string data;
  std::map<int64_t, Formula> formulas;  // By index, in place of the data there.
};

using HostInputs = std::span<const HostTensor* const>;

// Row-major, and 0 along the axes that are broadcast to reach `rank`.
Shape BroadcastStrides(const Shape& shape, size_t rank);

// Calls visit(index, place) for each element of `shape`, in row-major order.
void ForEachElement(const Shape& shape,
                    const std::function<void(int64_t, const Shape&)>& visit);

int64_t Dot(const Shape& place, const Shape& strides);

// Each element of `to` is the one of `from` at offset + Dot(place, strides).
void CopyStrided(const HostTensor& from, int64_t offset, const Shape& strides,
                 HostTensor& to);

// Elements that differ only on some axes, in row-major order. It lists none of
// them, since a row may be most of a large tensor.
struct Row {
  int64_t size() const { return length; }
  int64_t operator[](
      int64_t place) const;  // The element's index in its tensor.

  int64_t first = 0;
  int64_t length = 1;
  Shape sizes;    // Of those axes, innermost first.
  Shape strides;  // The same.
};

// Visits the rows along `axes`, in row-major order.
void ForEachRow(const Shape& shape, const std::vector<int>& axes,
                const std::function<void(const Row&)>& visit);

}  // namespace convd

#endif  // CONVD_GRAPH_HOST_TENSOR_H_
