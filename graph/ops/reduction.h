// Combines the elements along some axes, or finds the index of the best.
#ifndef CONVD_GRAPH_OPS_REDUCTION_H_
#define CONVD_GRAPH_OPS_REDUCTION_H_

#include <algorithm>
#include <cmath>

#include "graph/operator.h"
#include "graph/ops/functions.h"

namespace convd::op {

struct Reduction {
  static constexpr std::string_view kType = "reduction";

  enum class Kind : uint8_t {
    kMean,
    kSum,
    kMax,
    kMin,
    kArgMax,
    kArgMin,
    kProduct
  };
  static constexpr auto kKinds = std::to_array<Named<Kind>>({
      {Kind::kMean, "mean"},
      {Kind::kSum, "sum"},
      {Kind::kMax, "max"},
      {Kind::kMin, "min"},
      {Kind::kArgMax, "argmax"},
      {Kind::kArgMin, "argmin"},
      {Kind::kProduct, "product"},
  });

  Kind kind = Kind::kMean;
  Shape axes;               // Empty takes all.
  bool keep_axes = false;   // With size 1.
  bool last_index = false;  // Which of equal values argmax and argmin find.

  void Attributes(AttributeCodec& a) {
    a.Require("kind");
    a("kind", kind, kKinds);
    a("axes", axes);
    a("keep_axes", keep_axes);
    a("last_index", last_index);
  }

  bool finds_index() const {
    return kind == Kind::kArgMax || kind == Kind::kArgMin;
  }
  bool seeks_max() const { return kind == Kind::kMax || kind == Kind::kArgMax; }
  bool seeks_min() const { return kind == Kind::kMin || kind == Kind::kArgMin; }
  std::string_view name() const { return RowOf(kind, kKinds).name; }
  // What it makes of two elements.
  Function function() const {
    if (seeks_max()) return Function::kMaximum;
    if (seeks_min()) return Function::kMinimum;
    return kind == Kind::kProduct ? Function::kMultiply : Function::kAdd;
  }
  // What it makes of no element, before that is cast to `type`.
  double OfNothing(DataType type) const {
    constexpr double kInfinity = std::numeric_limits<double>::infinity();
    if (seeks_max()) return type == DataType::kBool ? 0 : -kInfinity;
    if (seeks_min()) return kInfinity;
    if (kind == Kind::kMean) return std::numeric_limits<double>::quiet_NaN();
    return kind == Kind::kProduct ? 1 : 0;
  }

  absl::Status Validate() const {
    if (!finds_index() || axes.size() == 1) return absl::OkStatus();
    return Invalid("axes is ", ToString(axes),
                   ", but an index is found along one axis");
  }

  absl::StatusOr<std::vector<int>> Axes(int rank) const {
    return axes.empty() ? AxesFrom(0, rank) : ResolveAxes(axes, rank);
  }

  absl::StatusOr<TensorType> Infer(const Operands& in) const {
    // Bools only have an order, as do the stored integers of a quantized
    // tensor.
    const bool only_ordered =
        in[0].element == DataType::kBool || in[0].quantization;
    if (kind == Kind::kMean || (only_ordered && !seeks_max() && !seeks_min())) {
      RETURN_IF_ERROR(in.NeedFloat(0));
    }
    ASSIGN_OR_RETURN(const std::vector<int> reduced, Axes(in[0].rank()));
    TensorType out{finds_index() ? DataType::kInt64 : in[0].element};
    for (int axis = 0; axis < in[0].rank(); ++axis) {
      const Dim& size = in[0].shape[axis];
      if (std::ranges::count(reduced, axis) == 0) {
        out.shape.push_back(size);
        continue;
      }
      if (size.Is(0) && finds_index())
        return Invalid("axis ", axis, " has nothing to reduce");
      if (keep_axes) out.shape.emplace_back(1);
      if (finds_index()) {
        RETURN_IF_ERROR(
            in.NeedAtMost("the axis searched", size, kMaxIndexedAxis));
      }
    }
    return out;
  }

  Precision precision(const Node& /*node*/) const {
    if (finds_index()) return {.exact_inputs = {0}, .sets_type = true};
    return {.overflows = kind == Kind::kSum || kind == Kind::kProduct};
  }

  BatchAnswer Batch(const BatchQuery& query) const {
    const std::vector<int> reduced = *Axes(query.rank());
    const int axis = query.from.axis;
    if (std::ranges::count(reduced, axis) > 0) return std::nullopt;
    const int64_t before =
        std::ranges::count_if(reduced, [&](int other) { return other < axis; });
    return query.MovesTo(keep_axes ? axis : axis - before);
  }

  bool evaluates_formulas() const {
    return !finds_index() && kind != Kind::kMean;
  }
  void Evaluate(const Operands& /*in*/, HostInputs x, HostTensor& y) const {
    int64_t index = 0;
    ForEachRow(x[0]->shape(), *Axes(x[0]->rank()), [&](const Row& row) {
      if (row.size() == 0) return y.Set(index++, OfNothing(y.desc.type));
      Scalar result = x[0]->At(row[0]);
      for (int64_t i = 1; i < row.size(); ++i) {
        result = ValueOf(function(), result, x[0]->At(row[i]));
      }
      if (kind == Kind::kMean)
        result = result / Scalar::Integer(std::ssize(row));
      y.Set(index++, finds_index() ? IndexOf(result, *x[0], row) : result);
    });
  }

 private:
  Scalar IndexOf(const Scalar& best, const HostTensor& x,
                 const Row& row) const {
    int64_t found = 0;
    for (int64_t i = 0; i < std::ssize(row); ++i) {
      const Scalar value = x.At(row[i]);
      if (value != best && !std::isnan(value.number)) continue;
      found = i;
      if (!last_index) break;
    }
    return Scalar::Integer(found);
  }
};

}  // namespace convd::op

#endif  // CONVD_GRAPH_OPS_REDUCTION_H_
