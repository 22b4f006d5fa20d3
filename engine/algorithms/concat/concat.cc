#include "engine/algorithms/concat/concat.h"

#include <algorithm>
#include <array>
#include <optional>
#include <utility>

#include "engine/algorithms/operator_parts/operator_kernel.h"
#include "engine/plan/verify.h"

namespace convd {
namespace {

constexpr int kRunBytes = 16;
constexpr int64_t kMostParts = 6;
// A driver copies rows that repeat or run backwards one at a time.
constexpr int64_t kMostSingleRows = 4096;

// `x` as a part that goes to `to`, if its rows are contiguous and aligned in
// both. `rows` is the product of the axes outside the joined one.
std::optional<ConcatProblem::Part> PartOf(const LazyTensor& x, const View& to,
                                          int64_t rows, int64_t to_pitch) {
  if (x.pending() || x.type != to.type) return std::nullopt;
  std::array views = {to, x.view()};
  const Shape sizes = Collapse(x.shape, views);
  const int64_t width = TensorDesc{.shape = x.shape}.elements() / rows;
  if (sizes.size() > 2 || sizes[0] != width || views[1].strides[0] != 1)
    return std::nullopt;
  if (rows > kMostSingleRows && sizes.size() > 1 && views[1].strides[1] < width)
    return std::nullopt;
  ConcatProblem::Part part = {views[1].offset,
                              sizes.size() > 1 ? views[1].strides[1] : 0, width,
                              to.offset};
  const int64_t run = kRunBytes / SizeOf(x.type);
  for (int64_t* number :
       {&part.offset, &part.pitch, &part.width, &part.column, &to_pitch}) {
    if (*number % run != 0) return std::nullopt;
    *number /= run;
  }
  return part;
}

bool IsAt(const LazyTensor& x, const View& place) {
  std::array views = {place, x.view()};
  Collapse(x.shape, views);
  return !x.pending() && x.type == place.type &&
         views[1].buffer == place.buffer && views[1].offset == place.offset &&
         views[1].strides == views[0].strides;
}

// A copy reaches buffers that are too large for the kernel to bind.
Plan AsCopies(const ConcatProblem& p, const DeviceInfo& device) {
  Plan plan = StartPlan(p.from, p.to);
  plan.variant = "copies";
  for (size_t index = 0; index < p.parts.size(); ++index) {
    const ConcatProblem::Part& part = p.parts[index];
    Copy copy{p.from[index].buffer, p.to.buffer, part.offset * kRunBytes,
              part.column * kRunBytes, part.width * kRunBytes};
    copy.axes.push_back({p.rows, part.pitch * kRunBytes, p.pitch * kRunBytes});
    plan.steps.emplace_back(Rated(std::move(copy), device));
  }
  return plan;
}

}  // namespace

Sample ConcatProblem::sample() const {
  const TensorDesc a{.shape = {37, 8}};
  const TensorDesc b{.shape = {37, 20}};
  return {ConcatProblem{{DenseView(a), DenseView(b), DenseView(a)},
                        DenseView({.shape = {37, 36}}),
                        {{0, 2, 2, 0}, {0, 5, 5, 2}, {0, 2, 2, 7}},
                        37,
                        9},
          op::Concat{1},
          {a, b, a}};
}

Candidates ConcatCandidates(const ConcatProblem& p, const DeviceInfo& device) {
  const auto fits = [&](const View& view) {
    return view.buffer_bytes <= MaxBindingBytes(device);
  };
  if (!fits(p.to) || !std::ranges::all_of(p.from, fits))
    return std::vector{AsCopies(p, device)};
  const int64_t most =
      std::min<int64_t>(kMostParts, device.limits.bindings - 1);
  Plan plan = StartPlan(p.from, p.to);
  for (int64_t first = 0; first < std::ssize(p.parts); first += most) {
    const int64_t count = std::min(most, std::ssize(p.parts) - first);
    int64_t width = 0;
    for (int64_t i = 0; i < count; ++i) width += p.parts[first + i].width;
    Dispatch dispatch =
        StartOperator({"ops/concat.kernel"}, p.rows * width, 1, device);
    dispatch.Define("DST_TYPE", TypeCode(DataType::kFloat32))
        .Define("PARTS", most)
        .Divisor("WIDTH", width)
        .Int("DST_PITCH", p.pitch)
        .Write("dst", p.to.buffer);
    int64_t start = 0;
    for (int64_t i = 0; i < most; ++i) {
      const int64_t index = first + std::min(i, count - 1);
      const ConcatProblem::Part& part = p.parts[index];
      dispatch.Int(CONVD_NUMBERED("START")[i], start)
          .Int(CONVD_NUMBERED("OFFSET")[i], part.offset)
          .Int(CONVD_NUMBERED("PITCH")[i], part.pitch)
          .Int(CONVD_NUMBERED("COLUMN")[i], part.column)
          .Read(CONVD_NUMBERED("part")[i], p.from[index].buffer);
      if (i < count) start += part.width;
    }
    plan.steps.emplace_back(std::move(dispatch));
  }
  return std::vector{std::move(plan)};
}

LazyTensor Lower(const op::Concat& concat, NodeBuilder& build) {
  const Shape& shape = build.output().shape;
  const int axis = *ResolveAxis(concat.axis, shape.size());
  const size_t count = build.node().inputs.size();
  size_t largest = 0;
  for (size_t i = 1; i < count; ++i) {
    if (build.input(i).shape[axis] > build.input(largest).shape[axis])
      largest = i;
  }
  const Order order = build.input(largest).order();
  LazyTensor y = build.Result(order);
  const int64_t width = shape[axis] * y.view().strides[axis];
  const int64_t pitch = width + MarginsOf(y, order)->total();
  ConcatProblem problem{.to = y.view(),
                        .rows = build.output().elements() / width,
                        .pitch = pitch * SizeOf(y.type) / kRunBytes};
  View to = y.view();
  for (size_t i = 0; i < count; ++i) {
    const LazyTensor& x = build.input(i);
    if (IsAt(x, to)) {
      // Its producer has written it in place.
    } else if (const auto part = PartOf(x, to, problem.rows, pitch)) {
      problem.from.push_back(x.view());
      problem.parts.push_back(*part);
    } else {
      build.Write(x, to);
    }
    to.offset += x.shape[axis] * to.strides[axis];
  }
  if (!problem.parts.empty()) build.Add(problem);
  return y;
}

}  // namespace convd
