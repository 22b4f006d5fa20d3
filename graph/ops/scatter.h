// The first input, with the elements that the second picks replaced by the
// third, or combined with it. Updates of one element take effect in their
// order. One whose index is out of range is left out.
#ifndef CONVD_GRAPH_OPS_SCATTER_H_
#define CONVD_GRAPH_OPS_SCATTER_H_

#include "graph/ops/functions.h"
#include "graph/ops/indexing.h"

namespace convd::op {

struct Scatter {
  static constexpr std::string_view kType = "scatter";

  using Combine = std::optional<Function>;  // Nothing replaces.
  static constexpr auto kReductions = std::to_array<Named<Combine>>({
      {std::nullopt, "none"},
      {Function::kAdd, "add"},
      {Function::kMultiply, "mul"},
      {Function::kMaximum, "max"},
      {Function::kMinimum, "min"},
  });

  IndexForm form = IndexForm::kElements;
  int64_t axis = 0;
  Combine reduction;

  void Attributes(AttributeCodec& a) {
    a("form", form, kIndexForms);
    a("axis", axis);
    a("reduction", reduction, kReductions);
  }
  Arity arity() const { return {3, 3}; }

  absl::StatusOr<TensorType> Infer(const Operands& in) const {
    ASSIGN_OR_RETURN(const Indexing indexing, Indexing::Of(form, axis, in));
    const SymbolicShape picked = indexing.shape();
    if (!std::ranges::equal(picked, in[2].shape, std::not_fn(AlwaysDiffer))) {
      return Invalid("the updates are ", ToString(in[2].shape),
                     ", but the indices pick ", ToString(picked));
    }
    TensorType out{in[0].element, in[0].shape};
    if (reduction && out.element == DataType::kBool)
      return Invalid("a reduction takes no bool");
    if (out.element == in[2].element) return out;
    if (!IsReal(out.element) || !IsReal(in[2].element)) {
      return Invalid("the data is ", Name(out.element),
                     ", but the updates are ", Name(in[2].element));
    }
    if (SizeOf(in[2].element) > SizeOf(out.element))
      out.element = in[2].element;
    return out;
  }

  double Operations(const Operands& in, const TensorDesc& /*output*/) const {
    constexpr double kToSortOne = 64;
    return kToSortOne * static_cast<double>(in[1].desc().elements());
  }

  // The samples may lie along an axis that each index takes whole.
  BatchAnswer Batch(const BatchQuery& query) const {
    if (query.input == 1) return std::nullopt;
    const Indexing indexing = *Indexing::Of(form, axis, query.in);
    const auto found = query.input == 0
                           ? std::ranges::find(indexing.axes, query.from.axis,
                                               &Indexing::Axis::data)
                           : indexing.axes.begin() + query.from.axis;
    if (found == indexing.axes.end() || found->indices != Indexing::kNone)
      return std::nullopt;
    return query.MovesTo(found->data);
  }

  void Evaluate(const Operands& in, HostInputs x, HostTensor& y) const {
    for (int64_t i = 0; i < y.size(); ++i) y.Copy(i, *x[0], i);
    Indexing::Of(form, axis, in)
        ->ForEach(*x[0], *x[1], [&](int64_t picked, int64_t at) {
          const Scalar update = x[2]->At(picked);
          y.Set(at, reduction ? ValueOf(*reduction, y.At(at), update) : update);
        });
  }
};

}  // namespace convd::op

#endif  // CONVD_GRAPH_OPS_SCATTER_H_
