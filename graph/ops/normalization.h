// Standardizes, or takes the softmax, over a run of axes together.
#ifndef CONVD_GRAPH_OPS_NORMALIZATION_H_
#define CONVD_GRAPH_OPS_NORMALIZATION_H_

#include <algorithm>
#include <cmath>

#include "graph/operator.h"

namespace convd::op {

struct Normalization {
  static constexpr std::string_view kType = "normalization";

  enum class Kind : uint8_t {
    kStandard,  // (x - mean) / sqrt(variance + epsilon)
    kSoftmax,
    kLogSoftmax,
  };
  static constexpr auto kKinds = std::to_array<Named<Kind>>({
      {Kind::kStandard, "standard"},
      {Kind::kSoftmax, "softmax"},
      {Kind::kLogSoftmax, "log_softmax"},
  });

  Kind kind = Kind::kStandard;
  int64_t first_axis = 0;
  int64_t last_axis = 0;
  float epsilon = 0;

  void Attributes(AttributeCodec& a) {
    a.Require("kind");
    a("kind", kind, kKinds);
    a("first_axis", first_axis);
    a("last_axis", last_axis);
    a("epsilon", epsilon);
  }

  std::string_view name() const {
    return kind == Kind::kStandard ? "standardize" : RowOf(kind, kKinds).name;
  }

  absl::Status Validate() const {
    RETURN_IF_ERROR(NeedFinite("epsilon", epsilon));
    if (epsilon >= 0) return absl::OkStatus();
    return Invalid("epsilon is ", epsilon, ", but must be at least 0");
  }

  absl::StatusOr<std::vector<int>> Axes(int rank) const {
    ASSIGN_OR_RETURN(const int last, ResolveAxis(last_axis, rank));
    ASSIGN_OR_RETURN(const int first, ResolveAxis(first_axis, rank));
    if (first <= last) return AxesFrom(first, last - first + 1);
    return Invalid("first_axis is ", first_axis, ", which among ", rank,
                   " axes lies past last_axis ", last_axis);
  }

  absl::StatusOr<TensorType> Infer(const Operands& in) const {
    RETURN_IF_ERROR(Axes(in[0].rank()).status());
    RETURN_IF_ERROR(in.NeedFloat(0));
    return in[0];
  }

  BatchAnswer Batch(const BatchQuery& query) const {
    return query.StaysUnlessIn(*Axes(query.rank()));
  }

  void Evaluate(const Operands& /*in*/, HostInputs x, HostTensor& y) const {
    const bool standard = kind == Kind::kStandard;
    ForEachRow(y.shape(), *Axes(y.rank()), [&](const Row& row) {
      const auto count = static_cast<double>(row.size());
      double center = standard ? 0 : x[0]->Number(row[0]);
      for (int64_t i = 0; i < row.size(); ++i) {
        const double value = x[0]->Number(row[i]);
        center = standard ? center + value / count : std::max(center, value);
      }
      double spread = 0;
      for (int64_t i = 0; i < row.size(); ++i) {
        const double d = x[0]->Number(row[i]) - center;
        spread += standard ? d * d / count : std::exp(d);
      }
      for (int64_t i = 0; i < row.size(); ++i) {
        const double d = x[0]->Number(row[i]) - center;
        y.Set(row[i], standard                 ? d / std::sqrt(spread + epsilon)
                      : kind == Kind::kSoftmax ? std::exp(d) / spread
                                               : d - std::log(spread));
      }
    });
  }
};

}  // namespace convd::op

#endif  // CONVD_GRAPH_OPS_NORMALIZATION_H_
