#include "engine/algorithms/filter/correlate.h"

#include <algorithm>
#include <utility>

#include "engine/algorithms/filter/real.h"
#include "engine/algorithms/filter/transform.h"
#include "engine/algorithms/operator_parts/operator_kernel.h"
#include "engine/algorithms/parts/axes.h"
#include "engine/algorithms/parts/cost.h"
#include "graph/ops/correlate_planes.h"

namespace convd {
namespace {

constexpr int kGroupSize = 128;
constexpr double kSmallFlops = 1 << 25;
// Fewer taps are summed faster than any transform runs.
constexpr int64_t kLeastTransformedTaps = 50;

// filter/correlate.kernel, without its file.
absl::StatusOr<Dispatch> SumsOf(const CorrelateProblem& p,
                                const DeviceInfo& device) {
  const Problem& sizes = p.sizes;
  const int64_t quads = CeilDiv(sizes.output[kWidth], 4);
  const int64_t items = sizes.output_elements() / sizes.output[kWidth] * quads;
  const int64_t rows = sizes.taps() / sizes.filter[kWidth];
  Dispatch dispatch{.files = {"filter/real.h"},
                    .group_size = kGroupSize,
                    .groups = CeilDiv(items, kGroupSize),
                    .loop_iterations = 2 * sizes.taps() + 10 * rows + 64};
  RETURN_IF_ERROR(DefineReal(dispatch, sizes.type, device));
  AddInts(dispatch, {"IN_D", "IN_H", "IN_W"}, sizes.input);
  AddDivisors(dispatch, {"OUT_D", "OUT_H", "OUT_W"}, sizes.output);
  AddDivisors(dispatch, {"FILTER_D", "FILTER_H", "FILTER_W"}, sizes.filter);
  dispatch.Int("COUNT", items)
      .Divisor("QUADS", quads)
      .Divisor("GROUPS", sizes.groups)
      .Int("LAST", sizes.input_elements() - 1)
      .Read("src", p.from[0].buffer)
      .Read("weights", p.from[1].buffer)
      .Write("dst", p.to.buffer);
  const int64_t tap_instructions = 8 + 2 * SizeOf(sizes.type);
  dispatch.estimated_us =
      EstimateUs(dispatch,
                 {.instructions = static_cast<double>(
                      sizes.taps() * tap_instructions + 30 * rows + 80),
                  .round_trips = static_cast<double>(rows),
                  .registers = 48,
                  .bytes = TensorBytes(sizes)},
                 device);
  return dispatch;
}

}  // namespace

bool IsLarge(const Problem& sizes) { return sizes.flops() > kSmallFlops; }

Sample CorrelateProblem::sample() const {
  Problem small{.groups = 2, .output = {2, 3, 37}, .type = to.type};
  for (int axis = kDepth; axis <= kWidth; ++axis) {
    small.filter[axis] = std::min<int64_t>(sizes.filter[axis], 3);
    small.input[axis] = small.output[axis] + small.filter[axis] - 1;
  }
  const auto planes = [&](Shape shape, const Dims& dims) {
    shape.insert(shape.end(), dims.begin(), dims.end());
    return TensorDesc{to.type, shape};
  };
  const TensorDesc x = planes({1, small.groups}, small.input);
  const TensorDesc w = planes({small.groups}, small.filter);
  return {CorrelateProblem{{DenseView(x), DenseView(w)},
                           DenseView(planes({1, small.groups}, small.output)),
                           small,
                           method,
                           original.value_or(sizes)},
          op::CorrelatePlanes{},
          {x, w}};
}

Candidates CorrelateCandidates(const CorrelateProblem& p,
                               const DeviceInfo& device) {
  ASSIGN_OR_RETURN(Dispatch sums, SumsOf(p, device));
  const Problem whole = p.original.value_or(p.sizes);
  const bool forced = p.method == op::ConvolveMethod::kFft;
  const bool pays = p.method == op::ConvolveMethod::kAuto && IsLarge(whole) &&
                    whole.taps() >= kLeastTransformedTaps;
  std::vector<Plan> plans;
  if (p.sizes.type == DataType::kFloat64 && (forced || pays)) {
    plans = TransformPlans(p, sums, device);
  }
  if (!forced || plans.empty()) {
    Plan& plan = plans.emplace_back(StartPlan(p.from, p.to));
    plan.variant = "direct";
    sums.files.emplace_back("filter/correlate.kernel");
    plan.steps.emplace_back(std::move(sums));
  }
  return plans;
}

}  // namespace convd
