// Reads images at the places that a grid gives.
#ifndef CONVD_ENGINE_ALGORITHMS_GRID_SAMPLE_GRID_SAMPLE_H_
#define CONVD_ENGINE_ALGORITHMS_GRID_SAMPLE_GRID_SAMPLE_H_

#include <vector>

#include "engine/algorithms/algorithm.h"
#include "engine/regions/builder.h"
#include "graph/ops/grid_sample.h"

namespace convd {

struct GridSampleProblem {
  // The images, with any strides, and the grid, which is dense and row-major.
  std::vector<View> from;
  View to;  // Dense, with the channels last.
  Shape images;
  int64_t positions = 1;  // Of the grid, for each image.
  op::GridSample modes;

  Sample sample() const;
  Shape extents() const { return {images[0], positions, images[1]}; }
  void Cut(const std::vector<Range>& box, Piece& piece);
};

Candidates GridSampleCandidates(const GridSampleProblem& problem,
                                const DeviceInfo& device);

LazyTensor Lower(const op::GridSample& modes, NodeBuilder& build);

}  // namespace convd

#endif  // CONVD_ENGINE_ALGORITHMS_GRID_SAMPLE_GRID_SAMPLE_H_
