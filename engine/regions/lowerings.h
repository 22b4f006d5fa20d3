// How each operator becomes regions. An operator with a kernel of its own has
// its Lower function in that algorithm's folder. Those below need none.
#ifndef CONVD_ENGINE_REGIONS_LOWERINGS_H_
#define CONVD_ENGINE_REGIONS_LOWERINGS_H_

#include <string_view>
#include <vector>

#include "engine/regions/builder.h"
#include "graph/ops/activation.h"
#include "graph/ops/cast.h"
#include "graph/ops/constant.h"
#include "graph/ops/depth_to_space.h"
#include "graph/ops/elementwise.h"
#include "graph/ops/expand.h"
#include "graph/ops/layer.h"
#include "graph/ops/range.h"
#include "graph/ops/reshape.h"
#include "graph/ops/select.h"
#include "graph/ops/slice.h"
#include "graph/ops/split.h"
#include "graph/ops/transpose.h"

namespace convd {

struct Lowering {
  std::string_view type;  // The operator's.
  // Gives the node's outputs.
  std::vector<LazyTensor> (*lower)(NodeBuilder& build);
  // A workload of each kind that the node may need at any shape, besides maps
  // and layers. Their samples have the kernels to compile in advance.
  std::vector<Workload> (*kernels)(const Node& node);
};

// Null for a composite operator.
const Lowering* FindLowering(std::string_view type);

// In layer.cc.
LazyTensor Lower(const op::Layer& layer, NodeBuilder& build);

// In elementwise.cc.
LazyTensor Lower(const op::Activation& activation, NodeBuilder& build);
LazyTensor Lower(const op::Elementwise& map, NodeBuilder& build);
LazyTensor Lower(const op::Cast& cast, NodeBuilder& build);
LazyTensor Lower(const op::Range& range, NodeBuilder& build);
std::vector<Workload> KernelsOfElementwise(const Node& node);
// The node's output, with start + i * step as its element i.
LazyTensor Sequence(NodeBuilder& build, double start, double step);

// In empty.cc. For a node whose one output is not empty.
absl::StatusOr<LazyTensor> LowerWithEmptyInput(NodeBuilder& build);

// In views.cc.
LazyTensor Lower(const op::Constant& constant, NodeBuilder& build);
LazyTensor Lower(const op::DepthToSpace& shuffle, NodeBuilder& build);
LazyTensor Lower(const op::Expand& expand, NodeBuilder& build);
LazyTensor Lower(const op::Select& select, NodeBuilder& build);
LazyTensor Lower(const op::Slice& slice, NodeBuilder& build);
std::vector<LazyTensor> Lower(const op::Split& split, NodeBuilder& build);

// In reshapes.cc.
LazyTensor Lower(const op::Reshape& reshape, NodeBuilder& build);
LazyTensor Lower(const op::Transpose& transpose, NodeBuilder& build);

}  // namespace convd

#endif  // CONVD_ENGINE_REGIONS_LOWERINGS_H_
