// The elements of the first input that the second picks. An index that is out
// of range picks 0.
#ifndef CONVD_GRAPH_OPS_GATHER_H_
#define CONVD_GRAPH_OPS_GATHER_H_

#include "graph/ops/indexing.h"

namespace convd::op {

struct Gather {
  static constexpr std::string_view kType = "gather";

  IndexForm form = IndexForm::kSlices;
  int64_t axis = 0;

  void Attributes(AttributeCodec& a) {
    a("form", form, kIndexForms);
    a("axis", axis);
  }
  Arity arity() const { return {2, 2}; }

  absl::StatusOr<TensorType> Infer(const Operands& in) const {
    ASSIGN_OR_RETURN(const Indexing indexing, Indexing::Of(form, axis, in));
    return in[0].WithShape(indexing.shape());
  }

  BatchAnswer Batch(const BatchQuery& query) const {
    const Indexing indexing = *Indexing::Of(form, axis, query.in);
    const auto found = std::ranges::find(
        indexing.axes, query.from.axis,
        query.input == 0 ? &Indexing::Axis::data : &Indexing::Axis::indices);
    if (found == indexing.axes.end()) return std::nullopt;
    // Each sample would otherwise read another part of the same data.
    if (found->data != Indexing::kNone &&
        (query.in[0].constant ||
         query.in[0].shape[found->data] != found->size)) {
      return std::nullopt;
    }
    return query.MovesTo(found - indexing.axes.begin());
  }

  void Evaluate(const Operands& in, HostInputs x, HostTensor& y) const {
    Indexing::Of(form, axis, in)
        ->ForEach(*x[0], *x[1], [&](int64_t picked, int64_t at) {
          y.Copy(picked, *x[0], at);
        });
  }
};

}  // namespace convd::op

#endif  // CONVD_GRAPH_OPS_GATHER_H_
