// The largest or the mean of each window, or of all of space.
#ifndef CONVD_GRAPH_OPS_POOL_H_
#define CONVD_GRAPH_OPS_POOL_H_

#include <algorithm>
#include <cmath>
#include <limits>

#include "common/layer_rules.h"
#include "graph/operator.h"
#include "graph/ops/common_attributes.h"

namespace convd::op {

struct Pool {
  static constexpr std::string_view kType = "pool";

  enum class Kind : uint8_t { kMax, kAverage };
  static constexpr auto kKinds = std::to_array<Named<Kind>>({
      {Kind::kMax, "max"},
      {Kind::kAverage, "average"},
  });

  Kind kind = Kind::kMax;
  Layout layout = Layout::kNchw;
  Shape window;  // Empty pools all of space, to sizes of 1.
  Shape strides;
  Shape dilations;
  PaddingMode padding_mode = PaddingMode::kExplicit;
  Shape pads_before;
  Shape pads_after;
  // kCeil adds no window that would start in the padding after the input.
  Rounding rounding = Rounding::kFloor;
  bool count_padding = false;  // In the divisor of an average.

  void Attributes(AttributeCodec& a) {
    a.Require("kind");
    a("kind", kind, kKinds);
    a("layout", layout, kLayouts);
    a("window", window);
    WindowAttributes(a, "", *this);
    a("count_padding", count_padding);
  }

  std::string_view name() const {
    return kind == Kind::kMax ? "max_pool" : "average_pool";
  }

  absl::Status Validate() const {
    if (window.size() > 3) {
      return Invalid("window is ", ToString(window),
                     ", but a pool has at most 3 spatial axes");
    }
    RETURN_IF_ERROR(CheckList("window", window, window.size(), 1));
    return CheckWindow(*this, window.size());
  }

  std::vector<int> Axes(int rank) const {
    return AxesFrom(FirstSpatialAxis(layout), rank - 2);
  }

  // The cells before and after spatial axis `index`, which has `size`.
  std::pair<Dim, Dim> Padding(size_t index, const Dim& size) const {
    if (padding_mode == PaddingMode::kExplicit) {
      return {At(pads_before, index, 0), At(pads_after, index, 0)};
    }
    const int64_t step = At(strides, index, 1);
    const Dim both =
        Max(FloorDiv(size - 1, step) * step + Span(index) - size, 0);
    const Dim before =
        FloorDiv(both + (padding_mode == PaddingMode::kSame ? 0 : 1), 2);
    return {before, both - before};
  }

  absl::StatusOr<TensorType> Infer(const Operands& in) const {
    if (kind != Kind::kMax || !IsQuantized(in[0].element)) {
      RETURN_IF_ERROR(in.NeedFloat(0));
    }
    TensorType out = in[0];
    const int spatial = out.rank() - 2;
    if (window.empty() ? spatial < 1 : spatial != std::ssize(window)) {
      return Invalid("input.shape is ", ToString(out.shape),
                     ", but the window ", ToString(window),
                     " needs a batch axis, a channel axis and its own");
    }
    for (int index = 0; index < spatial; ++index) {
      Dim& size = out.shape[FirstSpatialAxis(layout) + index];
      ASSIGN_OR_RETURN(size, window.empty() ? Dim(1) : Pooled(in, index, size));
    }
    return out;
  }

  double Operations(const Operands& /*in*/, const TensorDesc& output) const {
    auto work = static_cast<double>(output.elements());
    for (const int64_t size : window) work *= static_cast<double>(size);
    return work;
  }

  BatchAnswer Batch(const BatchQuery& query) const {
    return query.StaysUnlessIn(Axes(query.rank()));
  }

  void Evaluate(const Operands& /*in*/, HostInputs x, HostTensor& y) const {
    const Shape& shape = x[0]->shape();
    const Shape steps = BroadcastStrides(shape, shape.size());
    const std::vector<int> axes = Axes(y.rank());
    Shape taps = window;
    std::vector<std::pair<Dim, Dim>> pads;
    for (size_t i = 0; i < axes.size(); ++i) {
      if (window.empty()) taps.push_back(shape[axes[i]]);
      pads.push_back(window.empty() ? std::pair<Dim, Dim>()
                                    : Padding(i, shape[axes[i]]));
    }
    ForEachElement(y.shape(), [&](int64_t index, const Shape& place) {
      Scalar largest = -std::numeric_limits<double>::infinity();
      double sum = 0;
      double count = 0;
      Shape cell = place;
      ForEachElement(taps, [&](int64_t, const Shape& tap) {
        bool inside = true;
        bool counted = count_padding;
        for (size_t i = 0; i < axes.size(); ++i) {
          const int64_t at = cell[axes[i]] =
              place[axes[i]] * At(strides, i, 1) +
              tap[i] * At(dilations, i, 1) - pads[i].first.value();
          inside = inside && at >= 0 && at < shape[axes[i]];
          counted = counted && at < shape[axes[i]] + pads[i].second.value();
        }
        count += inside || counted ? 1 : 0;
        if (!inside) return;
        const double value = x[0]->Number(Dot(cell, steps));
        largest = Compute(SizeOperation::kMaximum, largest, value);
        sum += value;
      });
      y.Set(index, kind == Kind::kMax ? largest : sum / std::max(count, 1.0));
    });
  }

 private:
  int64_t Span(size_t index) const {
    return (window[index] - 1) * At(dilations, index, 1) + 1;
  }

  absl::StatusOr<Dim> Pooled(const Operands& in, int index,
                             const Dim& size) const {
    const int64_t step = At(strides, index, 1);
    const auto [before, after] = Padding(index, size);
    const Dim padded = size + before + after;
    RETURN_IF_ERROR(in.NeedAtMost("the padded axis", padded, kMaxPaddedAxis));
    if (padding_mode != PaddingMode::kExplicit) {
      return FloorDiv(size - 1, step) + 1;
    }
    const bool ceil = rounding == Rounding::kCeil;
    const Dim room = padded - Span(index) + (ceil ? step - 1 : 0);
    if (AlwaysBelow(room, 0)) {
      return Invalid("the window spans ", Span(index), " cells of axis ",
                     FirstSpatialAxis(layout) + index,
                     ", but the padded input has ", padded);
    }
    const Dim count = FloorDiv(room, step) + 1;
    if (!ceil) return count;
    // Only the last window is dropped, if it starts past the input.
    return Max(count - 1, Min(count, FloorDiv(size + before - 1, step) + 1));
  }
};

}  // namespace convd::op

#endif  // CONVD_GRAPH_OPS_POOL_H_
