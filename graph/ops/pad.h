// Adds cells before and after some axes. A negative count crops, after the
// padding.
#ifndef CONVD_GRAPH_OPS_PAD_H_
#define CONVD_GRAPH_OPS_PAD_H_

#include <algorithm>

#include "graph/operator.h"

namespace convd::op {

// Kernels see each as a macro, such as PAD_EDGE.
enum class PadMode : uint8_t {
  kConstant,
  kEdge,
  kReflect,  // Without repeating the edge.
  kWrap,
};

inline constexpr auto kPadModes = std::to_array<Named<PadMode>>({
    {PadMode::kConstant, "constant"},
    {PadMode::kEdge, "edge"},
    {PadMode::kReflect, "reflect"},
    {PadMode::kWrap, "wrap"},
});

struct Pad {
  static constexpr std::string_view kType = "pad";

  PadMode mode = PadMode::kConstant;
  Shape axes;
  Scalars before;
  Scalars after;
  double value = 0;

  void Attributes(AttributeCodec& a) {
    a("mode", mode, kPadModes);
    a("axes", axes);
    a("before", before);
    a("after", after);
    a("value", value);
  }

  absl::Status Validate() const {
    return NeedOneForEachAxis("before and after", axes.size(),
                              {before.size(), after.size()});
  }

  absl::StatusOr<TensorType> Infer(const Operands& in) const {
    RETURN_IF_ERROR(in.NeedAtMost32Bits(0));
    TensorType out = in[0];
    ASSIGN_OR_RETURN(const auto padded, ResolveAxes(axes, out.rank()));
    ASSIGN_OR_RETURN(const SymbolicShape fronts, in.Integers(before));
    ASSIGN_OR_RETURN(const SymbolicShape backs, in.Integers(after));
    const auto magnitude = [](const Dim& x) { return Max(x, 0 - x); };
    for (size_t i = 0; i < padded.size(); ++i) {
      Dim& size = out.shape[padded[i]];
      if (size.Is(0) && mode != PadMode::kConstant) {
        return Invalid("axis ", padded[i], " has no cell to repeat");
      }
      RETURN_IF_ERROR(in.NeedAtMost(
          "the padded axis", size + magnitude(fronts[i]) + magnitude(backs[i]),
          kMaxPaddedAxis));
      size = size + fronts[i] + backs[i];
    }
    return out;
  }

  std::vector<AxisMap> Maps(const Operands& in) const {
    std::vector<AxisMap> maps(in[0].rank());
    for (size_t i = 0; i < axes.size(); ++i) {
      maps[*ResolveAxis(axes[i], maps.size())].offset =
          static_cast<double>(-in.Integer(before[i])->value());
    }
    return maps;
  }

  BatchAnswer Batch(const BatchQuery& query) const {
    if (Maps(query.in)[query.from.axis] != AxisMap{}) return std::nullopt;
    return query.Stays();
  }

  bool evaluates_formulas() const { return true; }

  void Evaluate(const Operands& in, HostInputs x, HostTensor& y) const {
    const Shape& shape = x[0]->shape();
    const Shape strides = BroadcastStrides(shape, shape.size());
    const std::vector<AxisMap> maps = Maps(in);
    ForEachElement(y.shape(), [&](int64_t index, Shape place) {
      for (size_t axis = 0; axis < shape.size(); ++axis) {
        const int64_t cell =
            place[axis] + static_cast<int64_t>(maps[axis].offset);
        if (mode == PadMode::kConstant && (cell < 0 || cell >= shape[axis])) {
          return y.Set(index, value);
        }
        place[axis] = Inside(cell, shape[axis]);
      }
      y.Copy(index, *x[0], Dot(place, strides));
    });
  }

 private:
  // The cell of the input that `cell` repeats.
  int64_t Inside(int64_t cell, int64_t size) const {
    if (mode == PadMode::kEdge) return std::clamp<int64_t>(cell, 0, size - 1);
    const int64_t period =
        mode == PadMode::kReflect ? std::max<int64_t>(2 * size - 2, 1) : size;
    const int64_t phase = (cell % period + period) % period;
    return phase < size ? phase : period - phase;
  }
};

}  // namespace convd::op

#endif  // CONVD_GRAPH_OPS_PAD_H_
