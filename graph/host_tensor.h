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
  // `from` has the same type.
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

// Calls `visit` with the indices of each set of elements that differ only on
// `axes`. Sets, and the indices in each, come in row-major order.
void ForEachRow(const Shape& shape, const std::vector<int>& axes,
                const std::function<void(std::span<const int64_t>)>& visit);

}  // namespace convd

#endif  // CONVD_GRAPH_HOST_TENSOR_H_
