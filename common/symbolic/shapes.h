// Shapes for inputs that have free sizes. A size of -1 stands for any.
#ifndef CONVD_COMMON_SYMBOLIC_SHAPES_H_
#define CONVD_COMMON_SYMBOLIC_SHAPES_H_

#include <optional>
#include <vector>

#include "absl/status/statusor.h"
#include "common/model.h"

namespace convd {

// Nothing where not even the type and the rank are known.
using PartialDescs = std::vector<std::optional<TensorDesc>>;

// The outputs of a valid graph. A size is given only if it holds for every
// request, and an error means that no request can run. Neither holds the other
// way round: what cannot be proved is -1, or is left for the request to find.
absl::StatusOr<PartialDescs> InferPartialOutputs(const Graph& graph,
                                                 const PartialDescs& inputs);

// An error if a valid graph can run on no input that fits its `input_types`.
absl::Status CheckDeclaredShapes(const Graph& graph);

}  // namespace convd

#endif  // CONVD_COMMON_SYMBOLIC_SHAPES_H_
