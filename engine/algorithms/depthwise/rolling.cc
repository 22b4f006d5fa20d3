#include "engine/algorithms/depthwise/rolling.h"

#include <algorithm>
#include <array>
#include <utility>

#include "absl/strings/str_cat.h"
#include "engine/algorithms/depthwise/planar.h"
#include "engine/algorithms/parts/cost.h"

namespace convd {
namespace {

constexpr int kGroupSize = 128;
constexpr int kMostRegisters = 144;
constexpr size_t kMostStrips = 3;
constexpr int64_t kMostBandRows = 64;
constexpr size_t kBandsForEachStrip = 2;

// What a work item has of a row of the output.
struct Strip {
  int lanes;
  int columns;
};
// The first that fit the registers are taken. Many networks' images are
// multiples of 7.
constexpr auto kStrips = std::to_array<Strip>(
    {{4, 4}, {2, 7}, {4, 2}, {2, 4}, {1, 7}, {2, 2}, {1, 4}});

// The rows of sums that a work item keeps.
int64_t OpenRows(const Problem& p) {
  return CeilDiv(p.filter[kHeight], p.stride[kHeight]);
}

int64_t SpanOf(const Problem& p, const Strip& strip) {
  return (strip.columns - 1) * p.stride[kWidth] + p.filter[kWidth];
}

int RegistersOf(const Problem& p, const Strip& strip) {
  const int64_t span = SpanOf(p, strip);
  return static_cast<int>(
      strip.lanes * (p.taps() + (OpenRows(p) - 1) * strip.columns + span) +
      p.stride[kHeight] * span * CeilDiv(strip.lanes, 2) + 24);
}

Plan PlanOf(const Problem& problem, const DeviceInfo& device,
            const Strip& strip, int64_t bands) {
  const int64_t rows = CeilDiv(problem.output[kHeight], bands);
  Plan plan = StartPlan(
      problem, device,
      absl::StrCat("rolling ", rows, "x", strip.columns, "x", strip.lanes));
  const PreparedWeights weights =
      PrepareInOrder(problem,
                     {{WeightAxis::kAllOut, problem.groups},
                      {WeightAxis::kTap, problem.taps()}},
                     {1, problem.groups}, plan);
  const int64_t strips = CeilDiv(problem.output[kWidth], strip.columns);
  const int64_t places = problem.batch * bands * strips;
  const int64_t channel_items = problem.groups / strip.lanes;
  Dispatch kernel = StartKernel(problem, kGroupSize,
                                CeilDiv(places * channel_items, kGroupSize));
  AddInput(kernel, problem, false);
  AddEpilogue(kernel, problem, {weights});
  kernel.files.emplace_back("depthwise/rolling.kernel");
  kernel.Define(kSpecializedFlag, 0)
      .Define("LANES", strip.lanes)
      .Define("ITEM_W", strip.columns)
      .Define("FORM_H", problem.filter[kHeight])
      .Define("FORM_W", problem.filter[kWidth])
      .Define("FORM_STRIDE", problem.stride[kWidth])
      .Int("PLACES", places)
      .Int("BAND_ROWS", rows)
      .Divisor("CHANNEL_ITEMS", channel_items)
      .Divisor("STRIPS", strips)
      .Divisor("BANDS", bands);

  const int64_t turns = rows + OpenRows(problem) - 1;
  const int64_t turn =
      20 + strip.lanes * strip.columns * (problem.taps() + 4) +
      problem.stride[kHeight] * SpanOf(problem, strip) * (strip.lanes + 2);
  kernel.loop_iterations = 200 + 2 * turns * turn;
  kernel.registers = RegistersOf(problem, strip);
  kernel.estimated_us = EstimateUs(
      kernel,
      {.instructions =
           static_cast<double>(100 + 2 * problem.taps() + turns * turn),
       .round_trips = 2 + static_cast<double>(turns) / 2,
       .registers = kernel.registers,
       .bytes = TensorBytes(problem)},
      device);
  plan.steps.emplace_back(std::move(kernel));
  return plan;
}

// Shorter bands give more work items, which repeat more rows.
void AddBestBands(const Problem& problem, const DeviceInfo& device,
                  const Strip& strip, std::vector<Plan>& plans) {
  const int64_t height = problem.output[kHeight];
  std::vector<Plan> own;
  for (int64_t rows = CeilDiv(height, CeilDiv(height, kMostBandRows));
       own.empty() || rows > 2; rows = CeilDiv(rows, 2)) {
    own.push_back(PlanOf(problem, device, strip, CeilDiv(height, rows)));
  }
  std::ranges::stable_sort(own, {}, &Plan::estimated_us);
  own.resize(std::min(own.size(), kBandsForEachStrip));
  std::ranges::move(own, std::back_inserter(plans));
}

}  // namespace

void AddRollingPlans(const Problem& problem, const DeviceInfo& device,
                     std::vector<Plan>& plans) {
  if (!device.is_gpu || device.backend != Backend::kOpenCl ||
      problem.type != DataType::kFloat16 || problem.residual ||
      !FilterFitsRegisters(problem)) {
    return;
  }
  size_t taken = 0;
  for (const Strip& strip : kStrips) {
    if (problem.groups % strip.lanes != 0 ||
        RegistersOf(problem, strip) > kMostRegisters) {
      continue;
    }
    AddBestBands(problem, device, strip, plans);
    if (++taken == kMostStrips) return;
  }
}

}  // namespace convd
