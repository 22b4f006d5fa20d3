// A value of the graph while it is being covered. Elementwise work and changes
// of view pile up in it, and become one pass over memory when something needs
// its elements.
#ifndef CONVD_ENGINE_REGIONS_LAZY_TENSOR_H_
#define CONVD_ENGINE_REGIONS_LAZY_TENSOR_H_

#include <optional>
#include <vector>

#include "engine/algorithms/map/map.h"

namespace convd {

struct LazyTensor {
  int rank() const { return static_cast<int>(shape.size()); }
  // Whether its elements are in no buffer yet.
  bool pending() const {
    return counts || !steps.empty() || sources[0].type != type;
  }
  const View& view() const { return sources[0]; }
  Order order() const;  // That of its largest source.

  DataType type = DataType::kFloat32;
  // These four are as in a MapProblem.
  Shape shape;
  std::vector<View> sources = {View{}};
  std::vector<MapStep> steps;
  bool counts = false;
  std::vector<const Node*> nodes;  // Whose work is pending.
};

// The margins along the last axis of `order`, if the tensor is not pending and
// is dense but for those. A dense one has margins of 0.
std::optional<Margins> MarginsOf(const LazyTensor& tensor, const Order& order);

// These change only views.
LazyTensor Transposed(LazyTensor tensor, const std::vector<int>& axes);
// Nothing if no strides show its elements in `shape`.
std::optional<LazyTensor> Restrided(LazyTensor tensor, const Shape& shape);
LazyTensor Expanded(LazyTensor tensor, const Shape& shape);
LazyTensor Sliced(LazyTensor tensor, const Shape& shape,
                  const std::vector<AxisMap>& maps);

}  // namespace convd

#endif  // CONVD_ENGINE_REGIONS_LAZY_TENSOR_H_
