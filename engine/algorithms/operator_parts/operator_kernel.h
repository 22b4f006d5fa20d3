// What the kernels of operators share. Each has one source for every shape,
// type and mode, so compiling it once serves all its uses.
#ifndef CONVD_ENGINE_ALGORITHMS_OPERATOR_PARTS_OPERATOR_KERNEL_H_
#define CONVD_ENGINE_ALGORITHMS_OPERATOR_PARTS_OPERATOR_KERNEL_H_

#include <array>
#include <span>
#include <string_view>
#include <vector>

#include "engine/algorithms/algorithm.h"
#include "engine/algorithms/workload.h"

// Six names that end in _0 to _5. A dispatch's names must be literals.
#define CONVD_NUMBERED(x)                                 \
  std::array<std::string_view, 6>{x "_0", x "_1", x "_2", \
                                  x "_3", x "_4", x "_5"}

namespace convd {

// What llvmpipe counts as loop iterations for the lanes of one load or store.
inline constexpr int64_t kLaneLoops = 5;

// A plan of one step, as the only candidate.
Candidates OnlyCandidate(std::span<const View> from, const View& to,
                         Dispatch step);

// The number by which kernels know a type. They hold bool as uint8.
int TypeCode(DataType type);

// A dispatch of ops/tensor.h and `files`. Each of `items` work items makes
// `loads` loads of four elements.
Dispatch StartOperator(std::vector<std::string_view> files, int64_t items,
                       int64_t loads, const DeviceInfo& device);

// Adds what ops/strided.h needs. `views` are `dst`, then those that are read.
// RESOURCE_EXHAUSTED if the grid has more axes than the kernel can index.
absl::Status AddGrid(Dispatch& dispatch, Shape grid, int64_t inner,
                     std::span<View> views);

// How dense tensors are cut: [outer][the operator's axes][inner].
struct Rows {
  int64_t outer = 1;
  int64_t inner = 1;
  Margins from;  // Beside each `inner` cells. Only ops/rows.h takes them.
  Margins to;

  // For a problem's `extents` and `Cut`. `box` starts with ranges of those two.
  // `from_axes` and `to_axes` are the operator's own.
  Shape extents() const { return {outer, inner}; }
  void Cut(const std::vector<Range>& box, Piece& piece, View& from_view,
           std::vector<BoxAxis> from_axes, View& to_view,
           std::vector<BoxAxis> to_axes);
};
// Of two tensors of one order, whose shapes differ only on the adjacent `axes`.
Rows RowsOf(const Shape& from, const Shape& to, const Order& order,
            const std::vector<int>& axes);

// A dispatch of ops/rows.h and `file`. The operator's axes give `cells`
// outputs. The views' strides are not used.
Dispatch StartRows(std::string_view file, const View& from, const View& to,
                   const Rows& rows, int64_t cells, int64_t loads,
                   const DeviceInfo& device);

}  // namespace convd

#endif  // CONVD_ENGINE_ALGORITHMS_OPERATOR_PARTS_OPERATOR_KERNEL_H_
