// A *selection* finds the indices at which a mask is true, as NonZero and
// non-maximum suppression do. Their count is a size that depends on the data.
#ifndef CONVD_GRAPH_PASSES_SELECTION_H_
#define CONVD_GRAPH_PASSES_SELECTION_H_

#include <optional>

#include "graph/graph.h"

namespace convd::pass {

// arg_sort(mask, descending, count = read_size(sum(cast(mask))))
struct Selection {
  // The one of which `node` is the `cast` or the `sort`.
  static std::optional<Selection> Of(Node& node);

  Value* mask = nullptr;  // It has one axis.
  Node* cast = nullptr;
  Node* read_size = nullptr;
  Node* sort = nullptr;
};

}  // namespace convd::pass

#endif  // CONVD_GRAPH_PASSES_SELECTION_H_
