// The types of all values of a graph, for some inputs.
#ifndef CONVD_GRAPH_SHAPES_H_
#define CONVD_GRAPH_SHAPES_H_

#include <span>
#include <vector>

#include "absl/status/statusor.h"
#include "graph/graph.h"

namespace convd {

// It refers to the graph, which must outlive it and not change.
class GraphTypes {
 public:
  // For a request, whose inputs must fit those that the graph declares. Errors
  // are INVALID_ARGUMENT, or RESOURCE_EXHAUSTED for a size past a limit.
  static absl::StatusOr<GraphTypes> OfRequest(
      const Graph& graph, std::span<const TensorDesc> inputs);
  // For all requests whose inputs fit these, in which -1 is any size. An error
  // means that none of them can run.
  static absl::StatusOr<GraphTypes> OfAny(const Graph& graph,
                                          std::span<const TensorDesc> inputs);

  const TensorType& operator[](const Value* value) const {
    return types_[value->id];
  }
  Operands OperandsOf(const Node& node) const;
  // With -1 for each size that is not fixed.
  std::vector<TensorDesc> Outputs() const;
  // Of a request: the arithmetic of one run by the direct method, a
  // multiply-add being two.
  double Operations() const;

 private:
  explicit GraphTypes(const Graph& graph)
      : graph_(&graph), types_(graph.value_count()) {}

  const Graph* graph_;
  std::vector<TensorType> types_;  // By Value::id.
};

// An error if the graph can run on no input that fits those it declares. What
// cannot be proved is left for a request to find.
absl::Status CheckDeclaredShapes(const Graph& graph);

// What CheckDeclaredShapes makes of the error of a shape rule.
absl::Status CannotRunAsDeclared(const absl::Status& cause);

}  // namespace convd

#endif  // CONVD_GRAPH_SHAPES_H_
