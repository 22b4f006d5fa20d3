#include "engine/algorithms/fft/steps.h"

#include <algorithm>
#include <cmath>
#include <ranges>
#include <utility>

#include "absl/strings/str_cat.h"
#include "common/status_macros.h"
#include "engine/algorithms/fft/sweep.h"
#include "engine/algorithms/parts/axes.h"

namespace convd {
namespace {

// See repair.h. The error is about 3e-7 of the inputs' norm times the filter's,
// so 3e-6 of the outputs' at this gain, and under a third of what the contract
// allows for inner cells.
constexpr double kLeastGain = 0.1;
constexpr double kInnerCredit = 4;
constexpr double kInputError = 1e-6;
constexpr double kOutputError = 1e-6;
// Channels-last planes use a part of each sector, and the cache serves the
// rest.
constexpr double kStridedCellInstructions = 100;

double ImageCellInstructions(const Problem& problem, int64_t channels) {
  const bool strided = problem.layout == Layout::kNhwc && channels > 1;
  return 30 + (strided
                   ? kStridedCellInstructions *
                         static_cast<double>(std::min<int64_t>(channels, 8)) / 8
                   : 0);
}

}  // namespace

FftSteps::FftSteps(const Problem& problem, const DeviceInfo& device,
                   const Tiling& tiling)
    : problem_(problem),
      device_(device),
      tiling_(tiling),
      terms_(tiling.Terms(problem)),
      yield_(tiling.Yield(problem)),
      tiles_(problem.batch * Volume(BoxesIn(problem.output, yield_))),
      plan_(StartPlan(problem, device, tiling.Name())) {
  plan_.universal = !tiling.fitted;
  const auto cells = static_cast<double>(tiling.cells());
  const auto terms = static_cast<double>(terms_);
  const auto filters = static_cast<double>(problem.out_channels);
  plan_.arithmetic_us =
      static_cast<double>(tiles_ * problem.groups) * cells *
      (5 * std::log2(cells) * (terms + filters) + 8 * terms * filters) /
      device.speed.flops_per_us;

  weights_ = PrepareSpectra();
  const int64_t blocks = tiling.passes[0].blocks();
  records_ = {.tile = yield_,
              .of_inputs = problem.groups * terms_ * blocks,
              .of_outputs = problem.all_out_channels() * blocks,
              .gains = PrepareGains(problem, plan_)};
  AllocateRecords(records_, problem, plan_);
}

ProductSizes FftSteps::product_sizes() const {
  return {.cells = tiling_.cells(),
          .groups = problem_.groups,
          .tiles = tiles_,
          .terms = terms_,
          .filters = problem_.out_channels};
}

absl::StatusOr<Plan> FftSteps::Fused() && {
  const auto outer = std::span(tiling_.passes).first(tiling_.passes.size() - 1);
  plan_.variant += ", fused";
  return Finish(outer, AddStep(tiling_.passes.back(), Direction::kThereAndBack,
                               AddForward(outer)));
}

absl::StatusOr<Plan> FftSteps::Summed() && {
  Source spectra = AddForward(tiling_.passes);
  spectra.summed = true;
  plan_.variant += ", summed";
  return Finish(tiling_.passes, spectra);
}

absl::StatusOr<Plan> FftSteps::Multiplied(Product product) && {
  const Source spectra = AddForward(tiling_.passes);
  const int64_t planes = problem_.all_out_channels();
  const BufferId sums = plan_.AddScratch(tiles_ * planes * tiling_.cells() * 8);
  product.dispatch.Read("src", spectra.buffer, 2)
      .Read("weights", weights_.buffer, 2)
      .Write("dst", sums, 2);
  plan_.steps.emplace_back(std::move(product.dispatch));
  absl::StrAppend(&plan_.variant, ", ", product.name);
  return Finish(tiling_.passes, {sums, planes});
}

// Each filter stands as a tile, with a plane for each term.
PreparedWeights FftSteps::PrepareSpectra() {
  const int64_t bytes = tiling_.SpectraBytes(problem_);
  Program preparation = StartPreparation(problem_, bytes);
  BufferId from = kInputBuffer;
  for (const Pass& pass : tiling_.passes) {
    Dispatch dispatch;
    dispatch.Define("HAS_WEIGHTS", 0);
    AddPass(dispatch, pass, Direction::kForward,
            {problem_.all_out_channels(), terms_});
    if (from == kInputBuffer) {
      AddRawWeights(dispatch, problem_);
      AddTerms(dispatch);
      AddInts(dispatch, {"FILTER_D", "FILTER_H", "FILTER_W"}, problem_.filter);
      AddDivisors(dispatch, {"DILATION_D", "DILATION_H", "DILATION_W"},
                  problem_.dilation);
      dispatch.Divisor("FILTERS", problem_.out_channels);
      dispatch.files.insert(dispatch.files.end(),
                            {"prepare/raw.h", "fft/from_weights.h"});
    } else {
      dispatch.Divisor("FAN_OUT", 1).Read("src", from, 2);
      dispatch.files.emplace_back("fft/from_planes.h");
    }
    from = &pass == &tiling_.passes.back() ? kOutputBuffer
                                           : preparation.AddScratch(bytes);
    dispatch.Write("dst", from, 2).files.emplace_back("fft/to_planes.h");
    FinishPass(dispatch, pass, Direction::kForward,
               {.instructions = 100, .loop_iterations = 2},
               2 * static_cast<double>(bytes), device_);
    preparation.steps.emplace_back(std::move(dispatch));
  }
  return FinishWithFilterNorms(std::move(preparation), problem_, plan_);
}

FftSteps::Source FftSteps::AddStep(const Pass& pass, Direction direction,
                                   Source source) {
  const bool forward = direction == Direction::kForward;
  const bool first = source.buffer == kInputBuffer;
  const bool last = !forward && pass.across;
  const bool weighs = direction == Direction::kThereAndBack || source.summed;
  const int64_t planes =
      forward ? problem_.groups * terms_ : problem_.all_out_channels();

  Dispatch dispatch = first || last ? StartKernel(problem_, 0, 0) : Dispatch{};
  AddPass(dispatch, pass, direction, {tiles_, planes});
  dispatch.Define("HAS_WEIGHTS", weighs ? 1 : 0)
      .Divisor("FAN_OUT",
               source.summed ? problem_.out_channels : planes / source.planes);
  if (first || last) {
    AddTiles(dispatch, problem_, yield_);
    dispatch.files.emplace_back("repair/tile.h");
    AddRecording(dispatch, records_);
  }
  CellWork cell = {.instructions = 6, .loop_iterations = 6};
  double bytes = 0;
  if (weighs) {
    cell.instructions += 14 * static_cast<double>(terms_);
    cell.loop_iterations += terms_;
    cell.round_trips += static_cast<double>(terms_);
    bytes += static_cast<double>(tiling_.SpectraBytes(problem_));
  }

  if (first) {
    AddInputSource(dispatch);
    cell.instructions +=
        ImageCellInstructions(problem_, problem_.all_in_channels());
    bytes += static_cast<double>(plan_.buffers[kInputBuffer].bytes);
  } else {
    dispatch.Read("src", source.buffer, 2);
    if (source.summed) dispatch.Int("TERMS", terms_);
    dispatch.files.emplace_back(source.summed ? "fft/from_products.h"
                                              : "fft/from_planes.h");
    bytes += static_cast<double>(plan_.buffers[source.buffer].bytes);
  }

  BufferId sink = kOutputBuffer;
  if (last) {
    AddEpilogue(dispatch, problem_, {weights_});
    AddDivisors(dispatch, {"KEEP_D", "KEEP_H", "KEEP_W"}, problem_.stride);
    dispatch.files.emplace_back("fft/to_output.h");
    cell.instructions += ImageCellInstructions(problem_, planes);
  } else {
    sink = plan_.AddScratch(tiles_ * planes * tiling_.cells() * 8);
    if (weighs) dispatch.Read("weights", weights_.buffer, 4);
    dispatch.Write("dst", sink, 2).files.emplace_back("fft/to_planes.h");
  }
  bytes += static_cast<double>(plan_.buffers[sink].bytes);
  FinishPass(dispatch, pass, direction, cell, bytes, device_);
  plan_.steps.emplace_back(std::move(dispatch));
  return {sink, planes};
}

FftSteps::Source FftSteps::AddForward(std::span<const Pass> passes) {
  Source source = {kInputBuffer, problem_.groups * terms_};
  for (const Pass& pass : passes) {
    source = AddStep(pass, Direction::kForward, source);
  }
  return source;
}

absl::StatusOr<Plan> FftSteps::Finish(std::span<const Pass> passes,
                                      Source source) {
  for (const Pass& pass : passes | std::views::reverse) {
    source = AddStep(pass, Direction::kInverse, source);
  }
  // Under a stride no cell meets every tap. Each part of a filter counts with
  // the gain of the whole.
  const double credit =
      problem_.stride == kOnes
          ? kInnerCredit / static_cast<double>(Volume(tiling_.parts))
          : 0;
  ASSIGN_OR_RETURN(const Judgement judgement,
                   AddJudge(plan_, problem_, device_, records_,
                            {.least_gain = kLeastGain,
                             .share = static_cast<double>(Volume(yield_)) /
                                      static_cast<double>(Volume(tiling_.size)),
                             .inner_credit = credit,
                             .input_error = kInputError,
                             .output_error = kOutputError}));
  AddRepair(plan_, problem_, device_,
            Sweeps(problem_)
                ? AddSweep(plan_, problem_, device_, judgement, weights_)
                : judgement.guard);
  return std::move(plan_);
}

void FftSteps::AddTerms(Dispatch& dispatch) const {
  dispatch.Define("HAS_PARTS", tiling_.parts != kOnes ? 1 : 0);
  AddDivisors(dispatch, {"PARTS_D", "PARTS_H", "PARTS_W"}, tiling_.parts);
  AddInts(dispatch, {"PART_TAPS_D", "PART_TAPS_H", "PART_TAPS_W"},
          tiling_.part_taps);
  dispatch.files.emplace_back("fft/term.h");
}

void FftSteps::AddInputSource(Dispatch& dispatch) const {
  Dims inner_from;
  Dims inner;
  for (int axis = kDepth; axis <= kWidth; ++axis) {
    const int64_t halo = problem_.window(axis) - 1;
    inner_from[axis] = halo - problem_.pad[axis];
    inner[axis] = std::max<int64_t>(problem_.output[axis] - halo, 0);
  }
  AddInput(dispatch, problem_, false);
  AddTerms(dispatch);
  AddInts(dispatch, {"SPAN_D", "SPAN_H", "SPAN_W"}, tiling_.span);
  AddInts(dispatch, {"INNER_FROM_D", "INNER_FROM_H", "INNER_FROM_W"},
          inner_from);
  AddInts(dispatch, {"INNER_D", "INNER_H", "INNER_W"}, inner);
  dispatch.Define("DROPS_NAN", Sweeps(problem_) ? 1 : 0)
      .files.emplace_back("fft/from_input.h");
}

}  // namespace convd
