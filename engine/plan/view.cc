#include "engine/plan/view.h"

#include <algorithm>
#include <cstdlib>
#include <numeric>
#include <ranges>

namespace convd {

Order RowMajor(size_t rank) {
  Order order(rank);
  std::iota(order.begin(), order.end(), 0);
  return order;
}

Order ChannelsLast(size_t rank) {
  Order order = RowMajor(rank);
  std::rotate(order.begin() + 1, order.begin() + 2, order.end());
  return order;
}

Order OrderOf(const Shape& shape, const View& view) {
  Order order = RowMajor(shape.size());
  Order places = order;
  std::erase_if(places, [&](int axis) {
    return shape[axis] == 1 || view.strides[axis] == 0;
  });
  Order sorted = places;
  std::ranges::stable_sort(
      sorted, {}, [&](int axis) { return -std::abs(view.strides[axis]); });
  for (size_t i = 0; i < places.size(); ++i) order[places[i]] = sorted[i];
  return order;
}

Shape DenseStrides(const Shape& shape, const Order& order) {
  Shape strides(shape.size());
  int64_t stride = 1;
  for (const int axis : std::views::reverse(order)) {
    strides[axis] = stride;
    stride *= shape[axis];
  }
  return strides;
}

View DenseView(const TensorDesc& desc) {
  return {.type = desc.type,
          .strides = DenseStrides(desc.shape, RowMajor(desc.shape.size())),
          .buffer_bytes = desc.bytes()};
}

int64_t AlignedRun(const Shape& shape, const View& view) {
  if (view.strides.back() != 1 && shape.back() > 1) return 0;
  int64_t run = std::gcd(std::gcd(shape.back(), view.offset), 8);
  for (size_t axis = 0; axis + 1 < shape.size(); ++axis) {
    if (shape[axis] > 1) run = std::gcd(run, view.strides[axis]);
  }
  return run;
}

bool IsDense(const Shape& shape, const View& view, const Order& order) {
  const Shape dense = DenseStrides(shape, order);
  return view.offset == 0 && std::ranges::all_of(order, [&](int axis) {
           return shape[axis] == 1 || view.strides[axis] == dense[axis];
         });
}

std::optional<Shape> Restride(const Shape& from, const Shape& strides,
                              const Shape& to) {
  Shape result(to.size());
  size_t source = from.size();
  // What is left of the evenly spaced run that the new axes are cut from.
  int64_t left = 1;
  int64_t stride = 0;
  for (size_t axis = to.size(); axis-- > 0;) {
    while (left % to[axis] != 0) {
      if (from[--source] == 1) continue;
      if (left == 1) stride = strides[source];
      if (strides[source] != stride * left) return std::nullopt;
      left *= from[source];
    }
    result[axis] = stride;
    stride *= to[axis];
    left /= to[axis];
  }
  return result;
}

Shape Collapse(const Shape& shape, std::span<View> views) {
  const Order order = OrderOf(shape, views[0]);
  Shape sizes;
  std::vector<Shape> strides(views.size());
  for (const int axis : std::views::reverse(order)) {
    if (shape[axis] == 1) continue;
    bool joins = !sizes.empty();
    for (size_t i = 0; joins && i < views.size(); ++i) {
      joins = views[i].strides[axis] == strides[i].back() * sizes.back();
    }
    if (joins) {
      sizes.back() *= shape[axis];
      continue;
    }
    sizes.push_back(shape[axis]);
    for (size_t i = 0; i < views.size(); ++i) {
      strides[i].push_back(views[i].strides[axis]);
    }
  }
  if (sizes.empty()) sizes.push_back(1);
  for (size_t i = 0; i < views.size(); ++i) {
    views[i].strides = std::move(strides[i]);
    views[i].strides.resize(sizes.size());
  }
  return sizes;
}

}  // namespace convd
