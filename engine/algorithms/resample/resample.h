// Pads or resizes, one axis at a time.
#ifndef CONVD_ENGINE_ALGORITHMS_RESAMPLE_RESAMPLE_H_
#define CONVD_ENGINE_ALGORITHMS_RESAMPLE_RESAMPLE_H_

#include <optional>
#include <vector>

#include "engine/algorithms/operator_parts/operator_kernel.h"
#include "engine/regions/builder.h"
#include "graph/ops/pad.h"
#include "graph/ops/resize.h"

namespace convd {

struct ResampleProblem {
  std::vector<View> from;  // One, which is dense, as is `to`.
  View to;
  Rows rows;
  int64_t input = 1;  // The size of the axis.
  op::Resize::Axis output;
  op::PadMode boundary = op::PadMode::kEdge;  // kConstant gives `fill`.
  double fill = 0;
  std::optional<op::Resize> resize;  // For its modes. A pad has none.

  Sample sample() const;
  Shape extents() const { return rows.extents(); }
  void Cut(const std::vector<Range>& box, Piece& piece);
};

Candidates ResampleCandidates(const ResampleProblem& problem,
                              const DeviceInfo& device);

LazyTensor Lower(const op::Pad& pad, NodeBuilder& build);
LazyTensor Lower(const op::Resize& resize, NodeBuilder& build);

}  // namespace convd

#endif  // CONVD_ENGINE_ALGORITHMS_RESAMPLE_RESAMPLE_H_
