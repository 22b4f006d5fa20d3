#include "engine/regions/lazy_tensor.h"

#include <algorithm>

namespace convd {

Order LazyTensor::order() const {
  const auto elements = [&](const View& view) {
    int64_t count = 1;
    for (size_t axis = 0; axis < shape.size(); ++axis) {
      if (view.strides[axis] != 0) count *= shape[axis];
    }
    return count;
  };
  return OrderOf(shape, *std::ranges::max_element(sources, {}, elements));
}

LazyTensor Transposed(LazyTensor tensor, const std::vector<int>& axes) {
  const auto permute = [&](Shape& list) {
    const Shape old = list;
    for (size_t axis = 0; axis < axes.size(); ++axis) {
      list[axis] = old[axes[axis]];
    }
  };
  permute(tensor.shape);
  for (View& view : tensor.sources) permute(view.strides);
  return tensor;
}

LazyTensor Expanded(LazyTensor tensor, const Shape& shape) {
  for (View& view : tensor.sources) {
    for (size_t axis = 0; axis < tensor.shape.size(); ++axis) {
      if (tensor.shape[axis] == 1) view.strides[axis] = 0;
    }
    view.strides.insert(view.strides.begin(),
                        shape.size() - tensor.shape.size(), 0);
  }
  tensor.shape = shape;
  return tensor;
}

LazyTensor Sliced(LazyTensor tensor, const Shape& shape,
                  const std::vector<AxisMap>& maps) {
  for (View& view : tensor.sources) {
    for (size_t axis = 0; axis < shape.size(); ++axis) {
      int64_t& stride = view.strides[axis];
      view.offset += stride * static_cast<int64_t>(maps[axis].offset);
      stride *= static_cast<int64_t>(maps[axis].slope);
    }
  }
  tensor.shape = shape;
  return tensor;
}

}  // namespace convd
