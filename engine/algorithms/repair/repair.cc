#include "engine/algorithms/repair/repair.h"

#include <algorithm>
#include <bit>
#include <utility>

#include "absl/strings/str_cat.h"
#include "engine/algorithms/depthwise/depthwise.h"
#include "engine/algorithms/direct/direct.h"

namespace convd {
namespace {

constexpr int kGainsGroupSize = 128;
constexpr int kJudgeGroupSize = 256;
constexpr int64_t kJudgeLoadsInFlight = 7;
constexpr int64_t kAlarmWords = 4;
constexpr int64_t kRecordWords = 4;
// float16 may err 100 times as much, and rounding its outputs takes a third.
constexpr double kFloat16Slack = 30;
// The second bound's tol, less what the rounding of the output takes.
constexpr double kFloat32WindowTolerance = 0.99e-4;
constexpr double kFloat16WindowTolerance = 1.5e-3;
// Larger blocks would save no time, and widen each repair.
constexpr int64_t kMaxBlockSide = 64;
// What probe.h may spend on one block.
constexpr int64_t kBlockLoops = 100;

void AddNorms(Dispatch& dispatch) {
  dispatch.files.emplace_back("repair/norms.h");
  dispatch.Local("group_norms", dispatch.group_size, 4);
}

void AddLedger(Dispatch& dispatch, const Records& records) {
  AddNorms(dispatch);
  dispatch.files.emplace_back("repair/ledger.h");
  dispatch.Divisor("RECORDS", records.each_tile())
      .Int("IN_RECORDS", records.of_inputs)
      .Write("ledger", records.ledger);
}

// In one sample.
int64_t TilesOf(const Records& records, const Problem& problem) {
  return Volume(BoxesIn(problem.output, records.tile));
}

// repair/gains.kernel, for each filter or else for each input channel.
Dispatch WeightNorms(const Problem& problem, bool of_filters, int64_t first) {
  const int64_t own = of_filters ? problem.out_channels : problem.in_channels;
  const int64_t each = problem.weight_elements() / (problem.groups * own);
  Dispatch dispatch =
      PrepareDispatch({"prepare/raw.h"}, problem.weight_elements());
  dispatch.group_size = kGainsGroupSize;
  dispatch.groups = problem.groups * own;
  dispatch.loop_iterations = kRecordingLoops + CeilDiv(each, kGainsGroupSize);
  AddNorms(dispatch);
  dispatch.files.emplace_back("repair/gains.kernel");
  AddRawWeights(dispatch, problem);
  dispatch.Int("OF_FILTERS", of_filters ? 1 : 0)
      .Divisor("OWN_CHANNELS", own)
      .Divisor("TAPS", problem.taps())
      .Int("CHANNEL_WEIGHTS", each)
      .Int("FIRST", first)
      .Write("dst", kOutputBuffer);
  return dispatch;
}

// The most outputs whose windows share half of their taps along each axis.
Dims BlockOf(const Problem& problem, const Dims& tile) {
  Dims block = kOnes;
  for (int axis = kDepth; axis <= kWidth; ++axis) {
    // Otherwise neighbouring windows read different cells.
    if (problem.stride[axis] % problem.dilation[axis] != 0) continue;
    const int64_t shift = problem.stride[axis] / problem.dilation[axis];
    block[axis] = std::min({(problem.filter[axis] - 1) / 2 / shift + 1,
                            kMaxBlockSide, tile[axis]});
  }
  return block;
}

// Adds repair/sample.h to the judge, and returns a work item's rounds of loads.
int64_t AddSampleTest(Dispatch& judge, const Problem& problem,
                      const Records& records, const Tolerance& tolerance) {
  const int64_t tiles = TilesOf(records, problem);
  const double gain = tolerance.least_gain /
                      (problem.type == DataType::kFloat16 ? kFloat16Slack : 1);
  judge.files.emplace_back("repair/sample.h");
  judge.groups += problem.batch;
  judge.Define("WEIGH", records.gains ? 1 : 0)
      .Int("SAMPLES", problem.batch)
      .Int("TILES", tiles)
      .Float("NOISE_WEIGHT", static_cast<float>(gain * gain * tolerance.share))
      .Float("INNER_CREDIT", static_cast<float>(tolerance.inner_credit))
      .Local("spoiled", 1);
  if (records.gains) {
    judge
        .Divisor("CHANNEL_RECORDS",
                 records.of_inputs / problem.all_in_channels())
        .Read("gains", *records.gains);
  }
  const int64_t rounds = CeilDiv(tiles * records.each_tile(),
                                 kJudgeLoadsInFlight * judge.group_size);
  const int64_t search = tiles == 1 ? 0 : records.each_tile();
  judge.loop_iterations = kRecordingLoops + 30 * rounds +
                          CeilDiv(tiles, judge.group_size) * (search + 2);
  return rounds;
}

// Adds repair/probe.h to the judge, and returns a work item's rounds of loads.
int64_t AddWindowTest(Dispatch& judge, const Problem& problem,
                      const Records& records, const Tolerance& tolerance,
                      const Judgement& judgement) {
  const int64_t units =
      problem.batch * TilesOf(records, problem) * problem.groups;
  const int64_t sharers = records.gains ? problem.groups : 1;
  // A work item reads a record of each kind at once.
  const int64_t own_records =
      std::max(records.of_inputs, records.of_outputs) / sharers;
  const int64_t blocks = Volume(judgement.guard.blocks());
  const auto team = static_cast<int64_t>(
      std::min(std::bit_ceil<uint64_t>(std::max(blocks, own_records)),
               std::bit_floor<uint64_t>(judge.group_size)));
  // Each team reads all the records, so with many of them it takes more blocks.
  const int64_t record_rounds = CeilDiv(own_records, team);
  const int64_t block_rounds = std::min(record_rounds, CeilDiv(blocks, team));
  const int64_t pieces = CeilDiv(blocks, team * block_rounds);
  const double allowed = problem.type == DataType::kFloat16
                             ? kFloat16WindowTolerance
                             : kFloat32WindowTolerance;
  AddInput(judge, problem, false);
  AddFlags(judge, problem, judgement.guard);
  judge.files.insert(judge.files.end(), {"repair/tile.h", "repair/probe.h"});
  judge.groups += CeilDiv(units * pieces * team, judge.group_size);
  judge.Divisor("TEAM", team)
      .Divisor("PIECES", pieces)
      .Int("UNITS", units)
      .Int("GROUP_INPUTS", records.of_inputs / sharers)
      .Int("GROUP_OUTPUTS", records.of_outputs / sharers)
      .Int("SUMMARIES_AT", judgement.summaries_at)
      .Int("FILTER_D", problem.filter[kDepth])
      .Float("INPUT_WEIGHT",
             static_cast<float>(tolerance.input_error / allowed))
      .Float("OUTPUT_WEIGHT",
             static_cast<float>(tolerance.output_error / allowed))
      .LocalUints("maxima", int64_t{4} * judge.group_size);
  judge.loop_iterations =
      std::max(judge.loop_iterations, kRecordingLoops + record_rounds +
                                          kBlockLoops * (block_rounds + 1));
  // The first round of each kind is shared.
  return record_rounds + block_rounds - 1;
}

}  // namespace

BufferId PrepareGains(const Problem& problem, Plan& plan) {
  Program preparation =
      StartPreparation(problem, problem.all_in_channels() * 4);
  preparation.steps.emplace_back(WeightNorms(problem, false, 0));
  return plan.AddPrepared(std::move(preparation));
}

PreparedWeights FinishWithFilterNorms(Program preparation,
                                      const Problem& problem, Plan& plan) {
  const PreparedWeights weights = FinishPreparation(
      std::move(preparation), problem, {problem.all_out_channels(), 1}, plan);
  plan.preparations[plan.buffers[weights.buffer].index].steps.emplace_back(
      WeightNorms(problem, true, weights.bias_at * 4));
  return weights;
}

void AllocateRecords(Records& records, const Problem& problem, Plan& plan) {
  records.ledger = plan.AddScratch(0);
  ExtendLedger(plan, records.ledger,
               kAlarmWords + problem.batch * TilesOf(records, problem) *
                                 records.each_tile() * kRecordWords);
}

int64_t ExtendLedger(Plan& plan, BufferId ledger, int64_t words) {
  int64_t& bytes = plan.buffers[ledger].bytes;
  return std::exchange(bytes, bytes + words * 4) / 4;
}

void AddRecording(Dispatch& dispatch, const Records& records) {
  AddLedger(dispatch, records);
  dispatch.LocalUints("peaks", 4).files.emplace_back("repair/record.h");
}

absl::StatusOr<Judgement> AddJudge(Plan& plan, const Problem& problem,
                                   const DeviceInfo& device,
                                   const Records& records,
                                   const Tolerance& tolerance) {
  Tolerance applied = tolerance;
  if (!problem.window_bound) applied.input_error = applied.output_error = 0;
  const int64_t tiles = problem.batch * TilesOf(records, problem);
  const int64_t units = tiles * problem.groups;
  Judgement judgement;
  Guard& guard = judgement.guard;
  guard.ledger = records.ledger;
  guard.tile = records.tile;
  // Where every window passes, one block will do for a tile.
  guard.block =
      applied.input_error > 0 ? BlockOf(problem, records.tile) : records.tile;
  guard.tile_flags_at = ExtendLedger(plan, guard.ledger, tiles);
  judgement.summaries_at = ExtendLedger(plan, guard.ledger, 2 * units);
  guard.block_flags_at =
      ExtendLedger(plan, guard.ledger, units * Volume(guard.blocks()));

  // A team must not straddle work groups, so their size is a power of two.
  const auto group_size = static_cast<int>(std::bit_floor<unsigned>(
      std::min(kJudgeGroupSize, device.limits.group_size)));
  Dispatch judge = StartKernel(problem, group_size, 0);
  AddLedger(judge, records);
  const int64_t sample_rounds = AddSampleTest(judge, problem, records, applied);
  const int64_t window_rounds =
      AddWindowTest(judge, problem, records, applied, judgement);
  judge.files.emplace_back("repair/judge.kernel");
  judge.sets_flags = true;
  if (judge.loop_iterations > device.limits.loop_iterations) {
    return absl::ResourceExhaustedError(absl::StrCat(
        "a sample has ", TilesOf(records, problem) * records.each_tile(),
        " norms to check, too many for the device's loops"));
  }
  // The two kinds of work group run side by side.
  const auto time_of = [&](int64_t groups, int64_t rounds) {
    return EstimateUs({.group_size = group_size, .groups = groups},
                      {.instructions = 400 + 300 * static_cast<double>(rounds),
                       .round_trips = static_cast<double>(rounds),
                       .registers = 64},
                      device);
  };
  judge.estimated_us =
      std::max(time_of(problem.batch, sample_rounds),
               time_of(judge.groups - problem.batch, window_rounds));
  plan.steps.emplace_back(std::move(judge));
  return judgement;
}

void AddRepair(Plan& plan, const Problem& problem, const DeviceInfo& device,
               const Guard& guard) {
  // Direct convolution pads the input channels to a quad.
  if (problem.in_channels < 4) {
    AddDepthwiseRepair(plan, problem, device, guard);
  } else {
    AddDirectRepair(plan, problem, device, guard);
  }
}

}  // namespace convd
