// The rules that descriptors and constants must keep.
// Errors are INVALID_ARGUMENT, or RESOURCE_EXHAUSTED for a size past a limit,
// and name the field, its value and the rule. No input can overflow them.
#ifndef CONVD_COMMON_VALIDATE_H_
#define CONVD_COMMON_VALIDATE_H_

#include "absl/status/status.h"
#include "common/model.h"

namespace convd {

// All that can be checked without an input shape or the constants' values.
absl::Status ValidateGraph(const Graph& graph);

// ValidateGraph, then the constants: byte counts, scales, zero points, and
// that no int32 sum can overflow.
absl::Status ValidateModel(const Model& model);

// The prefix "nodes[3]: ", and the node's name, where there are several.
absl::Status InNode(const Graph& graph, size_t node, absl::Status status);

}  // namespace convd

#endif  // CONVD_COMMON_VALIDATE_H_
