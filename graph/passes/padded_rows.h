// What becomes of a graph if a selection gives more indices than it should.
//
// The values that follow have a *row* for each index, along one axis. Formulas
// measure that axis, so those values simply grow: their first rows are as they
// were, and the others are *padding*. Most operators keep rows apart, and so
// pass the padding on. A few mix rows, but give the same answer once the
// padding holds a neutral number. Any other operator rules padding out.
#ifndef CONVD_GRAPH_PASSES_PADDED_ROWS_H_
#define CONVD_GRAPH_PASSES_PADDED_ROWS_H_

#include <map>
#include <vector>

#include "absl/status/statusor.h"
#include "graph/passes/selection.h"

namespace convd::pass {

struct PaddedRows {
  // The padding of that input must hold `number`.
  struct Fill {
    Node* node = nullptr;
    size_t input = 0;
    double number = 0;
  };

  // It changes nothing. An error says which node rules padding out.
  static absl::StatusOr<PaddedRows> Of(Graph& graph,
                                       const Selection& selection);

  std::map<const Value*, int> axes;  // Of the rows, for each padded value.
  std::vector<Fill> fills;           // In the order of their nodes.
};

}  // namespace convd::pass

#endif  // CONVD_GRAPH_PASSES_PADDED_ROWS_H_
