#include "server/run/resize_plan.h"

#include <algorithm>
#include <bit>
#include <cmath>

#include "absl/strings/str_cat.h"
#include "graph/graph.h"
#include "graph/ops/mat_mul.h"
#include "graph/ops/resize.h"
#include "graph/ops/transpose.h"
#include "graph/proto/writer.h"

namespace convd {
namespace {

constexpr double kPillowsCubicCoefficient = -0.5;
constexpr double kPillowsWeightSteps = 1 << 22;  // It computes in fixed point.

// All windows up to this size share a canvas. A larger one would cost more to
// upload than the batching gains.
int64_t CommonSide(int64_t kept) { return std::min<int64_t>(4 * kept, 512); }

// Two sizes to each doubling.
int64_t RoundedSide(int64_t count) {
  const auto step =
      static_cast<int64_t>((std::bit_floor<uint64_t>(count) + 1) / 2);
  return (count + step - 1) / step * step;
}

// Resizes `size` cells to `resized`, and keeps the middle `kept` of those.
class AxisFilter {
 public:
  AxisFilter(int64_t size, int64_t resized, int64_t kept, bool bicubic)
      : interpolation_(bicubic ? op::Interpolation::kCubic
                               : op::Interpolation::kLinear),
        size_(size),
        kept_(kept),
        // Ties go to even, as in Python's round.
        skipped_(std::lrint(static_cast<double>(resized - kept) / 2)),
        scale_(static_cast<double>(size) / static_cast<double>(resized)),
        stretch_(std::max(scale_, 1.0)) {}

  int64_t count() const { return End(kept_ - 1) - Begin(0); }  // Of the window.

  ResizePlan::Axis OnCanvas(int64_t canvas) const {
    // Enough for any window that fits, so that their bands have one shape.
    const auto most_stretch = static_cast<int64_t>(std::ceil(std::max(
        static_cast<double>(canvas) / static_cast<double>(kept_), stretch_)));
    const int64_t taps =
        std::min(2 * most_stretch * op::ReachOf(interpolation_) + 1, canvas);
    ResizePlan::Axis axis{.first = Begin(0),
                          .count = count(),
                          .bands_desc = {.shape = {1, kept_, 1 + taps}},
                          .bands = std::vector<float>(kept_ * (1 + taps))};
    std::vector<double> weights(taps);
    for (int64_t output = 0; output < kept_; ++output) {
      const int64_t begin = Begin(output);
      const int64_t used = End(output) - begin;
      const double offset = static_cast<double>(begin) + 0.5 - Centre(output);
      double total = 0;
      for (int64_t tap = 0; tap < used; ++tap) {
        const double distance = std::abs(offset + static_cast<double>(tap));
        total += weights[tap] = op::WeightAt(
            distance / stretch_, interpolation_, kPillowsCubicCoefficient);
      }
      float* row = &axis.bands[output * (1 + taps)];
      *row++ = static_cast<float>(begin - axis.first);
      for (int64_t tap = 0; tap < used; ++tap) {
        row[tap] = static_cast<float>(
            std::rint(weights[tap] / total * kPillowsWeightSteps) /
            kPillowsWeightSteps);
      }
    }
    return axis;
  }

 private:
  double Centre(int64_t output) const {
    return (static_cast<double>(skipped_ + output) + 0.5) * scale_;
  }
  int64_t CellAt(double place) const {
    return std::clamp<int64_t>(std::lround(place), 0, size_);
  }
  double reach() const { return op::ReachOf(interpolation_) * stretch_; }
  // The range of cells that an output is made of.
  int64_t Begin(int64_t output) const {
    return CellAt(Centre(output) - reach());
  }
  int64_t End(int64_t output) const { return CellAt(Centre(output) + reach()); }

  const op::Interpolation interpolation_;
  const int64_t size_;
  const int64_t kept_;
  const int64_t skipped_;
  const double scale_;
  const double stretch_;  // Of the filter, against aliasing.
};

}  // namespace

ResizePlan::ResizePlan(const PictureInput& input, PictureSize picture) {
  const PictureSize resized = input.Resized(picture);
  const PictureSize kept = input.crop.value_or(resized);
  const AxisFilter down(picture.height, resized.height, kept.height,
                        input.bicubic);
  const AxisFilter across(picture.width, resized.width, kept.width,
                          input.bicubic);
  PictureSize sides{CommonSide(kept.height), CommonSide(kept.width)};
  if (down.count() > sides.height || across.count() > sides.width)
    sides = {RoundedSide(down.count()), RoundedSide(across.count())};
  rows = down.OnCanvas(sides.height);
  columns = across.OnCanvas(sides.width);
  canvas = {DataType::kUint8, {1, sides.height, sides.width, input.channels}};
}

v1::Graph ResizingGraph(Layout layout) {
  Graph graph;
  const TensorDesc bands{.shape = {-1, -1, -1}};
  Value* rows = graph.AddInput("rows", bands);
  Value* columns = graph.AddInput("columns", bands);
  Value* x =
      graph.AddInput("canvas", TensorDesc{DataType::kUint8, {-1, -1, -1, -1}});
  const auto apply = [&](Operator op, std::vector<Value*> inputs) {
    x = graph.Add(std::move(op), std::move(inputs)).output();
    x->name = absl::StrCat("step", x->id);
  };
  // Pillow resizes the width first, and rounds to bytes after each axis.
  apply(op::BandedMatMul{2}, {x, columns});
  apply(op::BandedMatMul{1}, {x, rows});
  if (layout == Layout::kNchw) apply(op::Transpose{{0, 3, 1, 2}}, {x});
  graph.AddOutput(x);
  return WriteGraph(graph);
}

}  // namespace convd
