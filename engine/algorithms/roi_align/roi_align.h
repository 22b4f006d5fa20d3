// Pools regions of interest from images.
#ifndef CONVD_ENGINE_ALGORITHMS_ROI_ALIGN_ROI_ALIGN_H_
#define CONVD_ENGINE_ALGORITHMS_ROI_ALIGN_ROI_ALIGN_H_

#include <vector>

#include "engine/algorithms/algorithm.h"
#include "engine/regions/builder.h"
#include "graph/ops/roi_align.h"

namespace convd {

struct RoiAlignProblem {
  // The images, with any strides. Then the regions and the indices of their
  // images, which are dense and row-major.
  std::vector<View> from;
  View to;  // Dense, with the channels last.
  Shape images;
  int64_t regions = 1;
  op::RoiAlign bins;

  Sample sample() const;
  Shape extents() const { return {regions, images[1]}; }
  void Cut(const std::vector<Range>& box, Piece& piece);
};

Candidates RoiAlignCandidates(const RoiAlignProblem& problem,
                              const DeviceInfo& device);

LazyTensor Lower(const op::RoiAlign& bins, NodeBuilder& build);

}  // namespace convd

#endif  // CONVD_ENGINE_ALGORITHMS_ROI_ALIGN_ROI_ALIGN_H_
