// Sums, maxima and minima along some axes, and the operators built on them.
#ifndef CONVD_ENGINE_ALGORITHMS_REDUCE_REDUCE_H_
#define CONVD_ENGINE_ALGORITHMS_REDUCE_REDUCE_H_

#include <vector>

#include "engine/algorithms/operator_parts/operator_kernel.h"
#include "engine/regions/builder.h"
#include "graph/ops/reduction.h"

namespace convd {

// ops/reduce.kernel says what these mean.
enum class Measure : uint8_t { kValue, kSquaredDistance, kExp, kRowIfEqual };
enum class Combine : uint8_t { kSum, kMax, kMin };

struct ReduceProblem {
  // The tensor and then, for any measure but kValue, its float32 centers. All
  // the views are dense.
  std::vector<View> from;
  View to;
  Rows rows;
  int64_t length = 1;
  Measure measure = Measure::kValue;
  Combine combine = Combine::kSum;
  bool mean = false;

  Sample sample() const;
  Shape extents() const { return rows.extents(); }
  void Cut(const std::vector<Range>& box, Piece& piece);
};

Candidates ReduceCandidates(const ReduceProblem& problem,
                            const DeviceInfo& device);

// The tensor, dense, in an order that has `axes` next to one another.
LazyTensor Gathered(NodeBuilder& build, const LazyTensor& x,
                    const std::vector<int>& axes);

struct ReduceOptions {
  Combine combine = Combine::kSum;
  Measure measure = Measure::kValue;
  const LazyTensor* centers =
      nullptr;  // A float32 reduction of the same tensor.
  bool mean = false;
  DataType type = DataType::kFloat32;
};
// `x` is from Gathered. The result keeps `axes`, with size 1.
LazyTensor Reduce(NodeBuilder& build, const LazyTensor& x,
                  const std::vector<int>& axes, const ReduceOptions& options);

LazyTensor Lower(const op::Reduction& reduction, NodeBuilder& build);
std::vector<Workload> KernelsOfReduction(const Node& node);

}  // namespace convd

#endif  // CONVD_ENGINE_ALGORITHMS_REDUCE_REDUCE_H_
