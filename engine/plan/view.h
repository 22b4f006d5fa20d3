// Where a tensor's elements lie in a buffer. A transposition, a slice, a
// broadcast and most reshapes change only this.
#ifndef CONVD_ENGINE_PLAN_VIEW_H_
#define CONVD_ENGINE_PLAN_VIEW_H_

#include <cstdint>
#include <optional>
#include <span>
#include <vector>

#include "common/tensor.h"
#include "engine/plan/dispatch.h"

namespace convd {

// In elements. The shape is kept elsewhere, since several views may share it.
struct View {
  BufferId buffer = 0;
  DataType type = DataType::kFloat32;
  int64_t offset = 0;
  Shape strides;             // That of an axis of size 1 means nothing.
  int64_t buffer_bytes = 0;  // Of all of the buffer. Only a workload needs it.
};

// A tensor's axes as they are nested in memory, outermost first.
using Order = std::vector<int>;

Order RowMajor(size_t rank);
Order ChannelsLast(size_t rank);  // Of a tensor whose channels are axis 1.
// Axes that the view does not move along keep their places.
Order OrderOf(const Shape& shape, const View& view);

Shape DenseStrides(const Shape& shape, const Order& order);
// A row-major tensor that fills its buffer.
View DenseView(const TensorDesc& desc);
// Whether it has no gaps, and starts where its buffer does.
bool IsDense(const Shape& shape, const View& view, const Order& order);

// The most elements, up to 8, of which the length and the start of each row are
// multiples. Rows lie along the last axis. It is 0 if they are not contiguous.
int64_t AlignedRun(const Shape& shape, const View& view);

// The strides that show the same elements in another shape, if there are any.
std::optional<Shape> Restride(const Shape& from, const Shape& strides,
                              const Shape& to);

// Rewrites views of one shape with the fewest axes, innermost first by the
// first view, and returns their sizes. There is at least one.
Shape Collapse(const Shape& shape, std::span<View> views);

}  // namespace convd

#endif  // CONVD_ENGINE_PLAN_VIEW_H_
