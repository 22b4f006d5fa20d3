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

std::optional<Margins> MarginsOf(const LazyTensor& tensor, const Order& order) {
  if (tensor.pending()) return std::nullopt;
  const View& view = tensor.view();
  if (IsDense(tensor.shape, view, order)) return Margins();
  if (order.empty()) return std::nullopt;
  const int64_t width = tensor.shape[order.back()];
  const auto rows =
      std::find_if(order.rbegin() + 1, order.rend(),
                   [&](int axis) { return tensor.shape[axis] > 1; });
  const int64_t pitch =
      rows == order.rend() ? view.offset + width : view.strides[*rows];
  Shape wide = tensor.shape;
  wide[order.back()] = pitch;
  const int64_t run = kMarginBytes / SizeOf(tensor.type);
  if (view.offset + width > pitch || view.offset % run != 0 ||
      width % run != 0 || pitch % run != 0 ||
      !IsDense(wide, {.strides = view.strides}, order)) {
    return std::nullopt;
  }
  return Margins{view.offset, pitch - view.offset - width};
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

std::optional<LazyTensor> Restrided(LazyTensor tensor, const Shape& shape) {
  if (tensor.shape == shape) return tensor;
  for (View& view : tensor.sources) {
    std::optional<Shape> strides = Restride(tensor.shape, view.strides, shape);
    if (!strides) return std::nullopt;
    view.strides = *std::move(strides);
  }
  tensor.shape = shape;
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
