// How a tensor of indices picks elements of another: what Gather and Scatter
// share. A negative index counts from the end.
#ifndef CONVD_GRAPH_OPS_INDEXING_H_
#define CONVD_GRAPH_OPS_INDEXING_H_

#include <optional>
#include <vector>

#include "graph/operator.h"

namespace convd::op {

enum class IndexForm : uint8_t {
  kSlices,    // Each index picks a slice along `axis`, as numpy.take.
  kElements,  // Each replaces its own coordinate on `axis`: take_along_axis.
  // The indices' last axis holds coordinates for the data's axes from `axis`
  // on. The axes before that are common to the data and the indices.
  kTuples,
};
inline constexpr auto kIndexForms = std::to_array<Named<IndexForm>>({
    {IndexForm::kSlices, "slices"},
    {IndexForm::kElements, "elements"},
    {IndexForm::kTuples, "tuples"},
});

// The picked elements, as a tensor.
struct Indexing {
  static constexpr int kNone = -1;
  static constexpr int kMostCoordinates = 6;

  // Each moves along an axis of the data, of the indices, or of both.
  struct Axis {
    Dim size;
    int data = kNone;
    int indices = kNone;
  };

  // Input 0 is the data, and input 1 the indices.
  static absl::StatusOr<Indexing> Of(IndexForm form, int64_t axis,
                                     const Operands& in);

  SymbolicShape shape() const;
  // Those of the data or of the indices, as strides along `axes`.
  Shape Along(int Axis::* tensor, const Shape& strides) const;
  // Calls visit(place among the picked, place in the data), both row-major. It
  // leaves out those whose index is out of range.
  void ForEach(const HostTensor& data, const HostTensor& indices,
               const std::function<void(int64_t, int64_t)>& visit) const;

  std::vector<Axis> axes;
  // An index gives the data's coordinates on `coordinates` axes from `first`.
  int first = 0;
  int coordinates = 1;
};

}  // namespace convd::op

#endif  // CONVD_GRAPH_OPS_INDEXING_H_
