#include "engine/algorithms/suppress_boxes/suppress_boxes.h"

#include <utility>

#include "engine/algorithms/operator_parts/operator_kernel.h"

namespace convd {
namespace {

constexpr int64_t kLargestBlock = 2048;

}  // namespace

// The corners are whole numbers, so that no overlap is near the threshold.
Sample SuppressBoxesProblem::sample() const {
  constexpr float kThreshold = 0.3F;
  const TensorDesc boxes{DataType::kInt8, {2, 401, 4}};
  const TensorDesc bools{DataType::kBool, {2, 401}};
  return {SuppressBoxesProblem{{DenseView(boxes), DenseView(bools)},
                               DenseView(bools),
                               2,
                               401,
                               401,
                               kThreshold,
                               256},
          op::SuppressBoxes{kThreshold},
          {boxes, bools}};
}

void SuppressBoxesProblem::Cut(const std::vector<Range>& box, Piece& piece) {
  piece.TakeDense(from[0], {{rows, box[0]}, {4 * length}});
  for (View* view : {&from[1], &to})
    piece.TakeDense(*view, {{rows, box[0]}, {length}});
  rows = box[0].count;
}

Candidates SuppressBoxesCandidates(const SuppressBoxesProblem& p,
                                   const DeviceInfo& device) {
  // ops/boxes.h says what these mean.
  constexpr int64_t kTurnBoxes = 128;
  constexpr int64_t kMostTurns = kLargestBlock / kTurnBoxes;
  const int64_t block = std::min(p.block, RoundUp(p.length, kTurnBoxes));
  const int64_t turns = block / kTurnBoxes;
  const int64_t verdicts = p.length > block ? CeilDiv(turns, 2) : 1;
  const int64_t words = 4 * p.rows * (verdicts + turns) * block;
  Plan plan = StartPlan(p.from, p.to);
  const BufferId overlaps = plan.AddScratch(4 * words);
  const BufferId kept = plan.AddScratch(16 * p.rows * (p.most_kept + 1));
  for (int64_t number = 0; number * block < p.length; ++number) {
    const auto start = [&](std::string_view file, int64_t items, int64_t loads,
                           int64_t loops) {
      Dispatch dispatch = StartOperator({"ops/block.h", "ops/boxes.h", file},
                                        items, loads, device);
      dispatch.loop_iterations = loops + 64;
      dispatch.Define("DST_TYPE", TypeCode(DataType::kBool))
          .Int("BOX_TYPE", TypeCode(p.from[0].type))
          .Int("LENGTH", p.length)
          .Int("MOST", p.most_kept)
          .Divisor("BLOCK", block)
          .Float("BLOCK_NUMBER", static_cast<float>(number))
          .Int("VERDICTS", verdicts)
          .Divisor("MASKS", verdicts + turns)
          .Read("boxes", p.from[0].buffer)
          .Write("kept", kept, 4);
      return dispatch;
    };
    const int64_t earlier =
        std::min(number * block, p.most_kept) / (4 * verdicts);
    plan.steps.emplace_back(start("ops/box_overlaps.kernel", words,
                                  16 + earlier / 4, 32 + 3 * earlier)
                                .Float("THRESHOLD", p.threshold)
                                .Read("eligible", p.from[1].buffer)
                                .Write("dst", overlaps));
    Dispatch sweep = start("ops/box_sweep.kernel", p.rows * kTurnBoxes,
                           64 * turns, turns * (kTurnBoxes + 3 * kMostTurns));
    sweep.locals = {{"rivals", kTurnBoxes, 4, true},
                    {"winners", kMostTurns, 4, true}};
    plan.steps.emplace_back(sweep.Define("MOST_TURNS", kMostTurns)
                                .LocalUints("carried", 1)
                                .Read("overlaps", overlaps, 4)
                                .Write("dst", p.to.buffer));
  }
  return std::vector{std::move(plan)};
}

LazyTensor Lower(const op::SuppressBoxes& suppress, NodeBuilder& build) {
  const LazyTensor boxes = build.Dense(build.input(0), RowMajor(3));
  const LazyTensor eligible = build.Dense(build.input(1), RowMajor(2));
  LazyTensor y = build.Allocate(build.output(), RowMajor(2));
  // Large blocks save launches, and cost memory for each row.
  build.Add(SuppressBoxesProblem{{boxes.view(), eligible.view()},
                                 y.view(),
                                 y.shape[0],
                                 y.shape[1],
                                 suppress.MostKept(build.operands()),
                                 suppress.threshold,
                                 y.shape[0] <= 8 ? kLargestBlock : 512});
  return y;
}

}  // namespace convd
