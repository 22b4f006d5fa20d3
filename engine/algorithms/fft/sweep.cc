#include "engine/algorithms/fft/sweep.h"

#include <utility>

namespace convd {
namespace {

constexpr int kGroupSize = 128;
constexpr int64_t kBandRows = 24;
constexpr int64_t kSweepAlarmAt = 1;  // See shaders/repair/ledger.h.
constexpr int64_t kLeastTaps = 1200;
// Within every device's cap, and a few milliseconds of one work group.
constexpr int64_t kMaxLoopIterations = 50'000;

// In floating point, since strides and sizes may each be large.
double LoopIterations(const Problem& problem) {
  const auto chunks = static_cast<double>(
      problem.stride[kWidth] + CeilDiv(problem.window(kWidth), kGroupSize));
  const auto rows = static_cast<double>(kBandRows * problem.stride[kHeight] +
                                        problem.filter[kHeight]);
  const auto planes =
      static_cast<double>(problem.in_channels * problem.filter[kDepth]);
  return chunks * (planes * rows + 4) +
         static_cast<double>(problem.filter[kWidth] +
                             kBandRows * (problem.out_channels + 2));
}

}  // namespace

bool Sweeps(const Problem& problem) {
  return problem.taps() >= kLeastTaps && problem.dilation[kHeight] == 1 &&
         LoopIterations(problem) <= kMaxLoopIterations;
}

Guard AddSweep(Plan& plan, const Problem& problem, const DeviceInfo& device,
               const Judgement& judgement, const PreparedWeights& weights) {
  Guard guard = judgement.guard;
  guard.alarm_at = kSweepAlarmAt;
  guard.block = {1, kBandRows, 1};
  const int64_t units = problem.batch * problem.groups *
                        Volume(BoxesIn(problem.output, guard.tile));
  guard.block_flags_at =
      ExtendLedger(plan, guard.ledger, units * Volume(guard.blocks()));

  const Dims grid = BoxesIn(guard.tile, {1, kBandRows, kGroupSize});
  Dispatch sweep = StartKernel(problem, kGroupSize, units * Volume(grid));
  AddInput(sweep, problem, false);
  AddEpilogue(sweep, problem, {weights});
  AddFlags(sweep, problem, judgement.guard);
  sweep.files.insert(sweep.files.end(),
                     {"repair/ledger.h", "repair/tile.h", "fft/sweep.kernel"});
  sweep.Define("BAND_ROWS", kBandRows)
      .Divisor("STRIPS", grid[kWidth])
      .Divisor("BANDS", grid[kHeight])
      .Divisor("FILTER_D", problem.filter[kDepth])
      .Divisor("KEEP_H", problem.stride[kHeight])
      .Int("SUMMARIES_AT", judgement.summaries_at)
      .Int("MASKS_AT", guard.block_flags_at)
      .Write("ledger", guard.ledger)
      .LocalUints("masks", int64_t{3} * kGroupSize)
      .LocalUints("in_doubt", 1);
  const double loops = LoopIterations(problem);
  sweep.loop_iterations = static_cast<int64_t>(loops) + kGuardLoops;
  sweep.estimated_us = EstimateUs(sweep, {.instructions = 100}, device);
  sweep.guarded_us = EstimateUs(
      sweep, {.instructions = 30 * loops, .round_trips = loops / 4}, device);
  plan.steps.emplace_back(std::move(sweep));
  return guard;
}

}  // namespace convd
