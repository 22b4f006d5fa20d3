// Takes [start:end:step] along some axes, as Python does.
#ifndef CONVD_GRAPH_OPS_SLICE_H_
#define CONVD_GRAPH_OPS_SLICE_H_

#include <algorithm>
#include <cstdlib>

#include "graph/data_sizes.h"
#include "graph/operator.h"

namespace convd::op {

struct SliceRange {
  int64_t first = 0;
  int64_t count = 0;
  int64_t step = 1;
};

// The cells that [start:end:step] takes from `size`. `step` is not 0.
inline SliceRange ResolveSlice(int64_t start, int64_t end, int64_t step,
                               int64_t size) {
  const int64_t low = step < 0 ? -1 : 0;
  const auto place = [&](int64_t index) {
    return std::clamp(index < 0 ? index + size : index, low, size + low);
  };
  step = std::clamp(step, -size - 1, size + 1);
  const int64_t span = (place(end) - place(start)) * (step < 0 ? -1 : 1);
  const int64_t count = span <= 0 ? 0 : (span - 1) / std::abs(step) + 1;
  return {place(start), count, count > 1 ? step : 1};
}

struct Slice {
  static constexpr std::string_view kType = "slice";

  Shape axes;
  Scalars starts;
  Scalars ends;
  Shape steps;

  void Attributes(AttributeCodec& a) {
    a("axes", axes);
    a("starts", starts);
    a("ends", ends);
    a("steps", steps);
  }

  absl::Status Validate() const {
    if (std::ranges::count(steps, 0) > 0) {
      return Invalid("steps has 0, which does not advance");
    }
    return NeedOneForEachAxis("starts, ends and steps", axes.size(),
                              {starts.size(), ends.size(), steps.size()});
  }

  absl::StatusOr<TensorType> Infer(const Operands& in) const {
    TensorType out = in[0];
    ASSIGN_OR_RETURN(const std::vector<int> cut, ResolveAxes(axes, out.rank()));
    ASSIGN_OR_RETURN(const SymbolicShape firsts, in.Integers(starts));
    ASSIGN_OR_RETURN(const SymbolicShape lasts, in.Integers(ends));
    for (size_t i = 0; i < cut.size(); ++i) {
      out.shape[cut[i]] =
          Count(firsts[i], lasts[i], steps[i], out.shape[cut[i]]);
    }
    return out;
  }

  std::vector<AxisMap> Maps(const Operands& in) const {
    std::vector<AxisMap> maps(in[0].rank());
    for (size_t i = 0; i < axes.size(); ++i) {
      const int axis = *ResolveAxis(axes[i], maps.size());
      const SliceRange range = ResolveSlice(
          in.Integer(starts[i])->value(), in.Integer(ends[i])->value(),
          steps[i], in[0].shape[axis].value());
      maps[axis] = {static_cast<double>(range.step),
                    static_cast<double>(range.first)};
    }
    return maps;
  }

  BatchAnswer Batch(const BatchQuery& query) const {
    // A single sample looks the same forwards and backwards.
    for (size_t i = 0; i < axes.size(); ++i) {
      if (*ResolveAxis(axes[i], query.rank()) == query.from.axis &&
          steps[i] != 1) {
        return std::nullopt;
      }
    }
    return query.Stays();
  }

  bool evaluates_formulas() const { return true; }

  void Evaluate(const Operands& in, HostInputs x, HostTensor& y) const {
    Shape strides = BroadcastStrides(x[0]->shape(), y.rank());
    const std::vector<AxisMap> maps = Maps(in);
    int64_t offset = 0;
    for (int axis = 0; axis < y.rank(); ++axis) {
      offset += strides[axis] * static_cast<int64_t>(maps[axis].offset);
      strides[axis] *= static_cast<int64_t>(maps[axis].slope);
    }
    CopyStrided(*x[0], offset, strides, y);
  }

 private:
  static Dim Count(const Dim& start, const Dim& end, int64_t step,
                   const Dim& size) {
    if (start.fixed() && end.fixed()) {
      const int64_t from = start.value();
      const int64_t to = end.value();
      if (size.fixed()) return ResolveSlice(from, to, step, size.value()).count;
      // An axis that is not empty has a first and a last cell.
      if (step > 0 && size.low() >= 1 &&
          ((from == 0 && to == 1) || (from == -1 && to >= kMaxTensorElements)))
        return 1;
    }
    const auto place = [&](const Dim& index) -> std::optional<Dim> {
      if (index.low() >= kMaxTensorElements) return size;
      if (index.low() >= 0) return Min(index, size);
      if (index.high() < 0) return Max(index + size, 0);
      return std::nullopt;
    };
    if (step == 1 && place(start) && place(end)) {
      return Max(*place(end) - *place(start), 0);
    }
    const std::string name =
        absl::StrCat(size, "[", start, ":", end, ":", step, "]");
    if (!HasDataMark(name)) return Dim::Free(name);
    return Dim::Symbol(name, 0, size.high());
  }
};

}  // namespace convd::op

#endif  // CONVD_GRAPH_OPS_SLICE_H_
