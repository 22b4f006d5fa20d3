// The judge applies the two rules of repair/repair.h to each tile: all of a
// tile that might break the first bound is summed directly, and so is each
// output whose window has no input bright enough for the second.
#include "engine/algorithms/filter/transform.h"

#include <algorithm>
#include <cmath>
#include <ranges>
#include <span>
#include <utility>

#include "engine/algorithms/fft/tiling.h"
#include "engine/algorithms/operator_parts/operator_kernel.h"
#include "engine/algorithms/parts/axes.h"
#include "engine/algorithms/parts/guard.h"

namespace convd {
namespace {

// The layers' constants, times the ratio of the two types' steps. The error is
// about 6e-16 of the inputs' norm times the filter's, so 3e-14 of the outputs'
// at this gain.
constexpr double kLeastGain = 0.02;
constexpr double kError = 2e-15;
constexpr double kWindowTolerance = 1e-12;

constexpr int64_t kCellBytes = 16;
// A work item has twice the registers that it has in float32.
constexpr int kMaxGroupSize = 256;

class TransformSteps {
 public:
  TransformSteps(const CorrelateProblem& problem, const Tiling& tiling,
                 const DeviceInfo& device)
      : problem_(problem),
        sizes_(problem.sizes),
        tiling_(tiling),
        device_(device),
        terms_(Volume(tiling.parts)),
        yield_(tiling.Yield(sizes_)),
        tiles_(sizes_.batch * Volume(BoxesIn(sizes_.output, yield_))),
        plan_(StartPlan(problem.from, problem.to)) {
    plan_.variant = "fft, " + tiling.Name();
  }

  Plan Build(Dispatch sums) && {
    const std::span<const Pass> passes = tiling_.passes;
    // The weights take one tile's time, so they are not worth caching.
    spectra_ = weights();
    for (const Pass& pass : passes) {
      spectra_ = AddStep(pass, Direction::kForward, spectra_, 1);
    }
    const auto outer = passes.first(passes.size() - (terms_ == 1 ? 1 : 0));
    BufferId cells = image();
    for (const Pass& pass : outer) {
      cells = AddStep(pass, Direction::kForward, cells, tiles_);
    }
    if (terms_ == 1) {
      cells = AddStep(passes.back(), Direction::kThereAndBack, cells, tiles_);
    }
    for (const Pass& pass : outer | std::views::reverse) {
      cells = AddStep(pass, Direction::kInverse, cells, tiles_);
    }
    const BufferId verdicts = AddJudge(cells);
    AddTileSizes(sums);
    sums.Read("tiles", cells).Read("verdicts", verdicts);
    sums.files.insert(sums.files.end(),
                      {"filter/accept.h", "filter/correlate.kernel"});
    sums.loop_iterations *= 5;
    sums.guarded_us = sums.estimated_us;
    sums.estimated_us = EstimateUs(
        sums, {.instructions = 300, .bytes = TensorBytes(sizes_)}, device_);
    plan_.steps.emplace_back(std::move(sums));
    return std::move(plan_);
  }

 private:
  BufferId image() const { return problem_.from[0].buffer; }
  BufferId weights() const { return problem_.from[1].buffer; }

  // The cells of the image that a tile reads, for `taps` along each axis.
  Dims Reach(const Dims& taps) const {
    Dims reach;
    for (int axis = kDepth; axis <= kWidth; ++axis) {
      reach[axis] = yield_[axis] + taps[axis] - 1;
    }
    return reach;
  }

  void AddTileSizes(Dispatch& dispatch) const {
    AddTiles(dispatch, sizes_, yield_);
    AddDivisors(dispatch, {"TILE_D", "TILE_H", "TILE_W"}, tiling_.size);
  }

  // The weights stand as an image of one tile.
  void AddSource(Dispatch& dispatch, BufferId from) const {
    const bool of_weights = from == weights();
    const Problem& grid = of_weights ? Problem() : sizes_;
    AddTiles(dispatch, grid, of_weights ? kOnes : yield_);
    AddInts(dispatch, {"OUT_D", "OUT_H", "OUT_W"}, grid.output);
    AddInts(dispatch, {"IN_D", "IN_H", "IN_W"},
            of_weights ? sizes_.filter : sizes_.input);
    AddInts(dispatch, {"LIMIT_D", "LIMIT_H", "LIMIT_W"},
            of_weights ? tiling_.part_taps : Reach(tiling_.part_taps));
    AddDivisors(dispatch, {"PARTS_D", "PARTS_H", "PARTS_W"}, tiling_.parts);
    AddInts(dispatch, {"PART_TAPS_D", "PART_TAPS_H", "PART_TAPS_W"},
            tiling_.part_taps);
    dispatch.Define("HAS_PARTS", 1)
        .Int("GROUPS", sizes_.groups)
        .Int("SCALES", of_weights ? 1 : 0)
        .Read("src", from, 2);
    dispatch.files.insert(dispatch.files.end(), {"repair/tile.h", "fft/term.h",
                                                 "fft/from_float64.h"});
  }

  BufferId AddStep(const Pass& pass, Direction direction, BufferId from,
                   int64_t tiles) {
    const bool forward = direction == Direction::kForward;
    const bool sums = terms_ > 1 && !forward && &pass == &tiling_.passes.back();
    const bool weighs = sums || direction == Direction::kThereAndBack;
    const int64_t planes = sizes_.groups * (forward ? terms_ : 1);
    const BufferId to =
        plan_.AddScratch(tiles * planes * tiling_.cells() * kCellBytes);
    Dispatch dispatch{.files = {"fft/float64.h"}};
    AddPass(dispatch, pass, direction, {tiles, planes});
    for (LocalArray& array : dispatch.locals) {
      array.words = 4;
      array.is_double = true;
    }
    dispatch.Define("HAS_WEIGHTS", weighs ? 1 : 0);
    if (weighs) dispatch.Read("weights", spectra_, 4);
    if (from == image() || from == weights()) {
      AddSource(dispatch, from);
    } else {
      dispatch.Divisor("FAN_OUT", 1).Int("TERMS", terms_).Read("src", from, 4);
      dispatch.files.emplace_back(sums ? "fft/from_products.h"
                                       : "fft/from_planes.h");
    }
    const bool last = !forward && pass.across;
    dispatch.Write("dst", to, last ? 2 : 4)
        .files.emplace_back(last ? "fft/to_float64.h" : "fft/to_planes.h");
    const int64_t loads = sums ? terms_ : 1;
    FinishPass(dispatch, pass, direction,
               {.instructions = 30 * static_cast<double>(loads),
                .loop_iterations = 6 + loads,
                .round_trips = static_cast<double>(loads)},
               static_cast<double>((1 + loads) * plan_.buffers[to].bytes),
               device_);
    plan_.steps.emplace_back(std::move(dispatch));
    return to;
  }

  BufferId AddJudge(BufferId cells) {
    const int group_size = std::min(kMaxGroupSize, device_.limits.group_size);
    Dispatch judge{
        .files = {"filter/real.h", "repair/tile.h", "filter/judge.kernel"},
        .group_size = group_size,
        .groups = tiles_ * sizes_.groups,
        .locals = {{"tallies", int64_t{4} * group_size, 4, false, true}},
        .sets_flags = true};
    Dims taps;
    std::ranges::transform(tiling_.parts, tiling_.part_taps, taps.begin(),
                           std::multiplies());
    const auto parts = static_cast<double>(terms_);
    // A forced transform keeps only the first bound.
    const double weight = problem_.method == op::ConvolveMethod::kFft
                              ? 0
                              : kError / kWindowTolerance;
    const BufferId verdicts = plan_.AddScratch(judge.groups * kCellBytes);
    AddTileSizes(judge);
    AddInts(judge, {"OUT_D", "OUT_H", "OUT_W"}, sizes_.output);
    AddInts(judge, {"IN_D", "IN_H", "IN_W"}, sizes_.input);
    AddDivisors(judge, {"REACH_D", "REACH_H", "REACH_W"}, Reach(taps));
    judge.Define("REAL", static_cast<int>(DataType::kFloat64))
        .Divisor("GROUPS", sizes_.groups)
        .Int("TAPS", sizes_.taps())
        .Float("NOISE_WEIGHT", static_cast<float>(kLeastGain * kLeastGain))
        .Float("INPUT_WEIGHT", static_cast<float>(weight * std::sqrt(parts)))
        .Float("OUTPUT_WEIGHT", static_cast<float>(weight))
        .Read("src", image())
        .Read("weights", weights())
        .Read("tiles", cells)
        .Write("verdicts", verdicts);
    const int64_t rounds = CeilDiv(
        sizes_.taps() + Volume(Reach(taps)) + Volume(tiling_.size), group_size);
    judge.loop_iterations = rounds + group_size + 8;
    judge.estimated_us = EstimateUs(
        judge,
        {.instructions = 30 * static_cast<double>(rounds) + 10 * group_size,
         .round_trips = static_cast<double>(rounds),
         .bytes = 2 * static_cast<double>(plan_.buffers[cells].bytes)},
        device_);
    plan_.steps.emplace_back(std::move(judge));
    return verdicts;
  }

  const CorrelateProblem& problem_;
  const Problem& sizes_;
  const Tiling& tiling_;
  const DeviceInfo& device_;
  const int64_t terms_;
  const Dims yield_;
  const int64_t tiles_;  // In the batch.
  Plan plan_;
  BufferId spectra_ = 0;  // Of the weights.
};

}  // namespace

std::vector<Plan> TransformPlans(const CorrelateProblem& problem,
                                 const Dispatch& sums,
                                 const DeviceInfo& device) {
  // Tiles are sized for cells of half the bytes, and none is fitted to a shape.
  DeviceInfo half = device;
  half.is_gpu = false;
  half.limits.local_bytes /= 2;
  half.limits.group_size = std::min(kMaxGroupSize, device.limits.group_size);
  std::vector<Plan> plans;
  for (const Tiling& tiling :
       TilingsOf(problem.original.value_or(problem.sizes), half)) {
    plans.push_back(TransformSteps(problem, tiling, device).Build(sums));
  }
  return plans;
}

}  // namespace convd
