// x / (bias + alpha * the mean of x * x over `size` channels) ^ beta
#ifndef CONVD_GRAPH_OPS_LOCAL_RESPONSE_NORM_H_
#define CONVD_GRAPH_OPS_LOCAL_RESPONSE_NORM_H_

#include <algorithm>
#include <cmath>

#include "common/layer_rules.h"
#include "graph/operator.h"
#include "graph/ops/common_attributes.h"

namespace convd::op {

struct LocalResponseNorm {
  static constexpr std::string_view kType = "local_response_norm";

  Layout layout = Layout::kNchw;
  int64_t size = 0;
  float alpha = 0;
  float beta = 0;
  float bias = 0;

  void Attributes(AttributeCodec& a) {
    a("layout", layout, kLayouts);
    a("size", size);
    a("alpha", alpha);
    a("beta", beta);
    a("bias", bias);
  }

  absl::Status Validate() const {
    RETURN_IF_ERROR(NeedFinite("alpha", alpha));
    RETURN_IF_ERROR(NeedFinite("beta", beta));
    RETURN_IF_ERROR(NeedFinite("bias", bias));
    return CheckList("size", {size}, 1, 1);
  }

  absl::StatusOr<TensorType> Infer(const Operands& in) const {
    const int rank = in[0].rank();
    RETURN_IF_ERROR(ResolveAxis(ChannelAxis(layout, rank), rank).status());
    RETURN_IF_ERROR(in.NeedFloat(0));
    return in[0];
  }

  double Operations(const Operands& /*in*/, const TensorDesc& output) const {
    return static_cast<double>(output.elements()) * static_cast<double>(size);
  }

  BatchAnswer Batch(const BatchQuery& query) const {
    return query.StaysUnlessIn({ChannelAxis(layout, query.rank())});
  }

  void Evaluate(const Operands& /*in*/, HostInputs x, HostTensor& y) const {
    ForEachRow(y.shape(), {ChannelAxis(layout, y.rank())}, [&](const Row& row) {
      for (int64_t c = 0; c < std::ssize(row); ++c) {
        double sum = 0;
        for (int64_t near = std::max<int64_t>(c - (size - 1) / 2, 0);
             near <= std::min(c + size / 2, std::ssize(row) - 1); ++near) {
          sum += std::pow(x[0]->Number(row[near]), 2);
        }
        const double mean = sum / static_cast<double>(size);
        y.Set(row[c],
              x[0]->Number(row[c]) / std::pow(bias + alpha * mean, beta));
      }
    });
  }
};

}  // namespace convd::op

#endif  // CONVD_GRAPH_OPS_LOCAL_RESPONSE_NORM_H_
