// Finds the indices that sort an axis, by a merge sort that keeps only as many
// of each run as are wanted.
#ifndef CONVD_ENGINE_ALGORITHMS_SORT_SORT_H_
#define CONVD_ENGINE_ALGORITHMS_SORT_SORT_H_

#include <vector>

#include "engine/algorithms/algorithm.h"
#include "engine/algorithms/operator_parts/operator_kernel.h"
#include "engine/regions/builder.h"
#include "graph/ops/arg_sort.h"

namespace convd {

struct SortProblem {
  std::vector<View> from;  // Dense, as is `to`, which is int32 or int64.
  View to;
  Rows rows;
  int64_t length = 1;
  int64_t count = 1;  // How many of the first are wanted.
  bool descending = false;
  bool last_first = false;  // Equal elements come in reverse.

  Sample sample() const;
  Shape extents() const { return rows.extents(); }
  void Cut(const std::vector<Range>& box, Piece& piece);
};

Candidates SortCandidates(const SortProblem& problem, const DeviceInfo& device);

// Appends the steps to a plan, whose buffers the problem's views name.
void AddSort(Plan& plan, const SortProblem& problem, const DeviceInfo& device);

// The first `count` indices along `axis`. `order` says how to sort.
LazyTensor Sorted(NodeBuilder& build, const LazyTensor& x, int axis,
                  SortProblem order);

LazyTensor Lower(const op::ArgSort& sort, NodeBuilder& build);
std::vector<Workload> KernelsOfArgSort(const Node& node);

}  // namespace convd

#endif  // CONVD_ENGINE_ALGORITHMS_SORT_SORT_H_
