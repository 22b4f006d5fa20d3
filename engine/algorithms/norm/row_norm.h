// Layer norm, RMS norm and softmax in one pass, for rows that are contiguous
// and fit a work group.
#ifndef CONVD_ENGINE_ALGORITHMS_NORM_ROW_NORM_H_
#define CONVD_ENGINE_ALGORITHMS_NORM_ROW_NORM_H_

#include <vector>

#include "engine/algorithms/algorithm.h"
#include "engine/regions/builder.h"
#include "graph/ops/layer_norm.h"
#include "graph/ops/normalization.h"

namespace convd {

struct RowNormProblem {
  // ops/row_norm.kernel has these numbers too.
  enum class Mode : uint8_t { kStandard, kRms, kSoftmax, kLogSoftmax };
  static constexpr int64_t kMaxLength = 1 << 15;

  // The rows, which are dense and of the type of `to`. Then a scale and a shift
  // from ParameterOf, or neither.
  std::vector<View> from;
  View to;
  int64_t rows = 1;
  int64_t length = 1;
  Mode mode = Mode::kStandard;
  float epsilon = 0;
  Activation activation;  // Only with a scale and a shift.

  Sample sample() const;
  Shape extents() const { return {rows}; }
  void Cut(const std::vector<Range>& box, Piece& piece);
};

Candidates RowNormCandidates(const RowNormProblem& problem,
                             const DeviceInfo& device);

// Rows that are too long, and a softmax across rows, go by way of reductions.
LazyTensor Lower(const op::LayerNorm& norm, NodeBuilder& build);
LazyTensor Lower(const op::Normalization& norm, NodeBuilder& build);
std::vector<Workload> KernelsOfRowNorm(const Node& node);

}  // namespace convd

#endif  // CONVD_ENGINE_ALGORITHMS_NORM_ROW_NORM_H_
