// Turns a filter into regions: the image is gathered into planes, those are
// correlated with each pass of the kernel, and the sums become the result.
#ifndef CONVD_ENGINE_ALGORITHMS_FILTER_FILTER_H_
#define CONVD_ENGINE_ALGORITHMS_FILTER_FILTER_H_

#include "engine/regions/builder.h"
#include "graph/ops/correlate_planes.h"
#include "graph/ops/filter.h"

namespace convd {

LazyTensor Lower(const op::Filter& filter, NodeBuilder& build);
LazyTensor Lower(const op::CorrelatePlanes& correlate, NodeBuilder& build);

}  // namespace convd

#endif  // CONVD_ENGINE_ALGORITHMS_FILTER_FILTER_H_
