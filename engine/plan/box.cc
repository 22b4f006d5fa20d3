#include "engine/plan/box.h"

#include <algorithm>
#include <ranges>
#include <utility>

namespace convd {
namespace {

// A driver takes the first axis in one call, so that is made as long as can be.
void ArrangeAxes(Copy& copy) {
  std::vector<Copy::Axis>& axes = copy.axes;
  if (axes.empty()) return;
  for (size_t i = axes.size(); i-- > 1;) {
    Copy::Axis& inner = axes[i - 1];
    if (axes[i].from_stride == inner.count * inner.from_stride &&
        axes[i].to_stride == inner.count * inner.to_stride) {
      inner.count *= axes[i].count;
      axes.erase(axes.begin() + static_cast<int64_t>(i));
    }
  }
  // Drivers refuse rows that overlap, as those of a broadcast do.
  const auto rows = [&](const Copy::Axis& axis) {
    return axis.from_stride < copy.run ? 0 : axis.count;
  };
  std::iter_swap(axes.begin(), std::ranges::max_element(axes, {}, rows));
  if (rows(axes[0]) == 0) axes.insert(axes.begin(), {1, copy.run, copy.run});
}

}  // namespace

Copy CopyOfBox(BufferId tensor, BufferId box, std::span<const BoxAxis> axes,
               int element_bytes, const DeviceInfo& device) {
  Copy copy{.from = tensor, .to = box, .run = element_bytes};
  int64_t from_stride = element_bytes;
  int64_t to_stride = element_bytes;
  for (const BoxAxis& axis : axes | std::views::reverse) {
    copy.from_offset += axis.range.first * from_stride;
    if (from_stride == copy.run) {
      copy.run *= axis.range.count;
    } else if (axis.range.count > 1) {
      copy.axes.push_back({axis.range.count, from_stride, to_stride});
    }
    from_stride *= axis.size;
    to_stride *= axis.range.count;
  }
  return Rated(std::move(copy), device);
}

Copy Reversed(Copy copy) {
  std::swap(copy.from, copy.to);
  std::swap(copy.from_offset, copy.to_offset);
  for (Copy::Axis& axis : copy.axes)
    std::swap(axis.from_stride, axis.to_stride);
  return copy;
}

Copy Rated(Copy copy, const DeviceInfo& device) {
  ArrangeAxes(copy);
  const int64_t calls =
      copy.axes.empty() ? 1 : RunsOf(copy) / copy.axes[0].count;
  copy.estimated_us = static_cast<double>(calls) * device.speed.launch_us +
                      2 * static_cast<double>(RunsOf(copy) * copy.run) /
                          device.speed.bytes_per_us;
  return copy;
}

int64_t RunsOf(const Copy& copy) {
  int64_t runs = 1;
  for (const Copy::Axis& axis : copy.axes) runs *= axis.count;
  return runs;
}

}  // namespace convd
