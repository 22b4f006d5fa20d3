// The int64 indices that sort one axis, or the first `count` of them. Equal
// elements keep their order, and NaN is the largest.
#ifndef CONVD_GRAPH_OPS_ARG_SORT_H_
#define CONVD_GRAPH_OPS_ARG_SORT_H_

#include <cmath>
#include <numeric>

#include "graph/operator.h"

namespace convd::op {

struct ArgSort {
  static constexpr std::string_view kType = "arg_sort";

  int64_t axis = -1;
  bool descending = false;
  Scalars count;  // Empty takes all.

  void Attributes(AttributeCodec& a) {
    a("axis", axis);
    a("descending", descending);
    a("count", count);
  }

  absl::Status Validate() const {
    return count.size() > 1 ? Invalid("count must be one number")
                            : absl::OkStatus();
  }

  absl::StatusOr<TensorType> Infer(const Operands& in) const {
    TensorType out{DataType::kInt64, in[0].shape};
    ASSIGN_OR_RETURN(const int along, ResolveAxis(axis, out.rank()));
    if (count.empty()) return out;
    ASSIGN_OR_RETURN(const Dim wanted, in.Integer(count[0]));
    Dim& size = out.shape[along];
    if (AlwaysBelow(wanted, 0) || AlwaysBelow(size, wanted)) {
      return Invalid("it takes ", wanted, " elements of axis ", along,
                     ", which has ", size);
    }
    size = wanted.fixed() ? wanted : Min(wanted, size);
    return out;
  }

  double Operations(const Operands& in, const TensorDesc& /*output*/) const {
    const auto length =
        static_cast<double>(in.shape(0)[*ResolveAxis(axis, in[0].rank())]);
    return 4 * std::log2(length + 1) *
           static_cast<double>(in[0].desc().elements());
  }

  Precision precision(const Node& /*node*/) const {
    return {.exact_inputs = {0}, .sets_type = true};
  }

  BatchAnswer Batch(const BatchQuery& query) const {
    return query.StaysUnlessIn({*ResolveAxis(axis, query.rank())});
  }

  void Evaluate(const Operands& /*in*/, HostInputs x, HostTensor& y) const {
    const int along = *ResolveAxis(axis, y.rank());
    std::vector<Row> targets;
    ForEachRow(y.shape(), {along},
               [&](const Row& row) { targets.push_back(row); });
    auto target = targets.begin();
    ForEachRow(x[0]->shape(), {along}, [&](const Row& row) {
      std::vector<int64_t> order(row.size());
      std::iota(order.begin(), order.end(), 0);
      std::ranges::stable_sort(order, [&](int64_t i, int64_t j) {
        return IsBelow(x[0]->At(row[descending ? j : i]),
                       x[0]->At(row[descending ? i : j]));
      });
      for (int64_t i = 0; i < target->size(); ++i)
        y.Set((*target)[i], Scalar::Integer(order[i]));
      ++target;
    });
  }

 private:
  static bool IsBelow(const Scalar& a, const Scalar& b) {
    if (std::isnan(b.number)) return !std::isnan(a.number);
    const Scalar less = Compute(SizeOperation::kLess, a, b);
    return less.bits ? *less.bits != 0 : less.number != 0;
  }
};

}  // namespace convd::op

#endif  // CONVD_GRAPH_OPS_ARG_SORT_H_
