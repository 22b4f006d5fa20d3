// Turns a graph into one with the same results and fewer passes over memory.
#ifndef CONVD_SERVER_FOLD_FOLD_H_
#define CONVD_SERVER_FOLD_FOLD_H_

#include <cstdint>

#include "absl/status/status.h"
#include "common/model.h"
#include "convd/v1/model.pb.h"

namespace convd {

// Drops unused nodes, and merges into each float layer what alone reads it:
// scales and shifts of its channels (batch norm) into its constants, then an
// addition as its residual, then an activation. x sigmoid(x) and its hard form
// count as activations. Last, it carries out compute_float16.
//
// Every constant must have its data. A folded graph folds to itself.
absl::Status Fold(v1::Graph& graph);

// An upper bound on the memory that Fold needs beyond the graph's constants. It
// replaces weights one layer at a time, and frees the old ones if it has the
// only reference to them.
int64_t FoldingBytes(const Graph& graph);

}  // namespace convd

#endif  // CONVD_SERVER_FOLD_FOLD_H_
