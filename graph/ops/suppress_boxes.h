// The greedy pass of non-maximum suppression. The inputs are boxes, [rows,
// boxes, 4] with two opposite corners each and the best first, and bools,
// [rows, boxes], that say which may be kept. The output says which are: those
// that overlap no earlier box of their row that was kept.
#ifndef CONVD_GRAPH_OPS_SUPPRESS_BOXES_H_
#define CONVD_GRAPH_OPS_SUPPRESS_BOXES_H_

#include "graph/operator.h"

namespace convd::op {

struct SuppressBoxes {
  static constexpr std::string_view kType = "suppress_boxes";

  // Boxes overlap if their intersection over their union is above it.
  float threshold = 0;
  Scalar most = kPastAnySize;  // How many of each row are kept.

  void Attributes(AttributeCodec& a) {
    a("threshold", threshold);
    a("most", most);
  }
  Arity arity() const { return {2, 2}; }

  absl::Status Validate() const {
    if (threshold >= 0 && threshold <= 1) return absl::OkStatus();
    return Invalid("the threshold of overlap is ", threshold,
                   ", but must be 0 to 1");
  }

  absl::StatusOr<TensorType> Infer(const Operands& in) const {
    RETURN_IF_ERROR(in.NeedFloat(0));
    RETURN_IF_ERROR(in.Integer(most).status());
    SymbolicShape wanted = in[1].shape;
    wanted.emplace_back(4);
    if (in[1].element != DataType::kBool || in[1].rank() != 2 ||
        !std::ranges::equal(wanted, in[0].shape, std::not_fn(AlwaysDiffer))) {
      return Invalid("the boxes ", ToString(in[0].shape),
                     " need a bool each, and not ", ToString(in[1]));
    }
    RETURN_IF_ERROR(in.NeedAtMost("a row of boxes", wanted[1], 1 << 20));
    return TensorType{DataType::kBool, in[1].shape};
  }

  // Of each row, for fixed sizes.
  int64_t MostKept(const Operands& in) const {
    return std::clamp<int64_t>(in.Integer(most)->value(), 0, in.shape(1)[1]);
  }

  double Operations(const Operands& in, const TensorDesc& output) const {
    return 8 * static_cast<double>(output.elements()) *
           static_cast<double>(MostKept(in));
  }

  Precision precision(const Node& /*node*/) const {
    return {.exact_inputs = {0}, .sets_type = true};
  }

  BatchAnswer Batch(const BatchQuery& query) const {
    return query.StaysUnlessIn({1, 2});
  }

  void Evaluate(const Operands& in, HostInputs x, HostTensor& y) const {
    const int64_t most_kept = MostKept(in);
    ForEachRow(y.shape(), {1}, [&](const Row& row) {
      std::vector<int64_t> kept;
      for (int64_t i = 0; i < row.size() && std::ssize(kept) < most_kept; ++i) {
        const auto overlaps = [&](int64_t other) {
          return Overlap(*x[0], row[i], other);
        };
        if (x[1]->Number(row[i]) == 0 || std::ranges::any_of(kept, overlaps))
          continue;
        y.Set(kept.emplace_back(row[i]), 1);
      }
    });
  }

 private:
  bool Overlap(const HostTensor& boxes, int64_t a, int64_t b) const {
    double both = 1;
    double area_a = 1;
    double area_b = 1;
    for (const int axis : {0, 1}) {
      const auto span = [&](int64_t box) {
        return std::minmax(
            {boxes.Number(4 * box + axis), boxes.Number(4 * box + axis + 2)});
      };
      const auto [a_low, a_high] = span(a);
      const auto [b_low, b_high] = span(b);
      both *= std::max(std::min(a_high, b_high) - std::max(a_low, b_low), 0.0);
      area_a *= a_high - a_low;
      area_b *= b_high - b_low;
    }
    return both > 0 && both / (area_a + area_b - both) > threshold;
  }
};

}  // namespace convd::op

#endif  // CONVD_GRAPH_OPS_SUPPRESS_BOXES_H_
