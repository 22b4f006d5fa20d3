// The shapes of all values of a graph. Errors are like those of validate.h.
#ifndef CONVD_COMMON_VALUES_H_
#define CONVD_COMMON_VALUES_H_

#include <span>
#include <vector>

#include "absl/status/statusor.h"
#include "common/infer.h"
#include "common/model.h"

namespace convd {

// Checks the inputs of a valid graph, and resolves every value, by its number.
absl::StatusOr<std::vector<Value>> ResolveValues(
    const Graph& graph, std::span<const TensorDesc> inputs);

// The descriptor of every value of a valid graph, by its number.
absl::StatusOr<std::vector<TensorDesc>> InferValues(
    const Graph& graph, std::span<const TensorDesc> inputs);

// The arithmetic of one run by the direct method, a multiply-add being two.
// `values` are those of InferValues.
double OperationsOf(const Graph& graph, std::span<const TensorDesc> values);

}  // namespace convd

#endif  // CONVD_COMMON_VALUES_H_
