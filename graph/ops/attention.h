// softmax(scale * q k^T + bias) v, from q [..., queries, depth], k [..., keys,
// depth], v [..., keys, width] and perhaps a bias [..., queries, keys]. The
// axes in front broadcast, and so do all those of the bias.
#ifndef CONVD_GRAPH_OPS_ATTENTION_H_
#define CONVD_GRAPH_OPS_ATTENTION_H_

#include <algorithm>
#include <cmath>

#include "common/invalid.h"
#include "common/status_macros.h"
#include "graph/operator.h"

namespace convd::op {

struct Attention {
  static constexpr std::string_view kType = "attention";

  float scale = 1;

  void Attributes(AttributeCodec& a) { a("scale", scale); }
  Arity arity() const { return {3, 4}; }
  absl::Status Validate() const { return NeedFinite("scale", scale); }

  absl::StatusOr<TensorType> Infer(const Operands& in) const {
    TensorType out{DataType::kFloat16};
    for (size_t input = 0; input < in.size(); ++input) {
      RETURN_IF_ERROR(in.NeedFloat(input));
      const SymbolicShape& shape = in[input].shape;
      if (input < 3 && shape.size() < 2)
        return Invalid("q, k and v need at least two axes");
      if (input < 3 && SizeOf(in[input].element) > SizeOf(out.element)) {
        out.element = in[input].element;
      }
      ASSIGN_OR_RETURN(
          out.shape,
          Broadcast(out.shape, {shape.begin(),
                                shape.end() - std::min(in[input].rank(), 2)}));
    }
    const auto size = [&](size_t input, int from_end) {
      return in[input].rank() < from_end
                 ? 1
                 : in[input].shape[in[input].rank() - from_end];
    };
    const auto bias_fits = [&](int from_end, const Dim& wanted) {
      return in.size() < 4 || !AlwaysDiffer(size(3, from_end), 1) ||
             !AlwaysDiffer(size(3, from_end), wanted);
    };
    if (AlwaysDiffer(size(0, 1), size(1, 1)) ||
        AlwaysDiffer(size(1, 2), size(2, 2)) || size(1, 2).Is(0) ||
        !bias_fits(2, size(0, 2)) || !bias_fits(1, size(1, 2))) {
      return Invalid(
          "q ", ToString(in[0].shape), ", k ", ToString(in[1].shape), ", v ",
          ToString(in[2].shape),
          in.size() > 3 ? " and the bias " + ToString(in[3].shape) : "",
          " do not fit together");
    }
    out.shape.insert(out.shape.end(), {size(0, 2), size(2, 1)});
    return out;
  }

  double Operations(const Operands& in, const TensorDesc& output) const {
    const Shape k = in.shape(1);
    const auto width =
        static_cast<double>(std::max<int64_t>(output.shape.back(), 1));
    return 2 * static_cast<double>(output.elements()) / width *
           static_cast<double>(k[k.size() - 2]) *
           (static_cast<double>(k.back()) + width);
  }

  // Queries are independent of one another, and keys are not.
  BatchAnswer Batch(const BatchQuery& query) const {
    const int mixed = query.input == 1 || query.input == 2 ? 2 : 1;
    return query.from.axis < query.rank() - mixed ? query.Broadcasts()
                                                  : std::nullopt;
  }

  void Evaluate(const Operands& /*in*/, HostInputs x, HostTensor& y) const {
    const int rank = y.rank();
    std::vector<Shape> strides;
    for (const HostTensor* input : x)
      strides.push_back(BroadcastStrides(input->shape(), rank));
    const auto at = [&](size_t input, Shape& place, int64_t row,
                        int64_t column) {
      place[rank - 2] = row;
      place[rank - 1] = column;
      return x[input]->Number(Dot(place, strides[input]));
    };
    const int64_t width = y.shape().back();
    std::vector<double> weights(x[1]->shape()[x[1]->rank() - 2]);
    Shape rows = y.shape();
    rows.back() = 1;
    ForEachElement(rows, [&](int64_t row, Shape place) {
      const int64_t query = place[rank - 2];
      for (int64_t key = 0; key < std::ssize(weights); ++key) {
        double product = 0;
        for (int64_t d = 0; d < x[0]->shape().back(); ++d) {
          product += at(0, place, query, d) * at(1, place, key, d);
        }
        weights[key] =
            scale * product + (x.size() > 3 ? at(3, place, query, key) : 0);
      }
      const double top = std::ranges::max(weights);
      double total = 0;
      for (double& weight : weights) total += weight = std::exp(weight - top);
      for (int64_t column = 0; column < width; ++column) {
        double sum = 0;
        for (int64_t key = 0; key < std::ssize(weights); ++key) {
          sum += weights[key] * at(2, place, key, column);
        }
        y.Set(row * width + column, sum / total);
      }
    });
  }
};

}  // namespace convd::op

#endif  // CONVD_GRAPH_OPS_ATTENTION_H_
