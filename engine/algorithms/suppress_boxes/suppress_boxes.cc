#include "engine/algorithms/suppress_boxes/suppress_boxes.h"

#include <utility>

#include "engine/algorithms/operator_parts/operator_kernel.h"

namespace convd {

// The corners are whole numbers, so that no overlap is near the threshold.
Sample SuppressBoxesProblem::sample() const {
  constexpr float kThreshold = 0.3F;
  const TensorDesc boxes{DataType::kInt8, {2, 41, 4}};
  const TensorDesc bools{DataType::kBool, {2, 41}};
  return {SuppressBoxesProblem{{DenseView(boxes), DenseView(bools)},
                               DenseView(bools),
                               2,
                               41,
                               41,
                               kThreshold,
                               32},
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
  constexpr int64_t kMostWords = SuppressBoxesProblem::kLargestBlock / 32;
  const int64_t block = std::min(p.block, RoundUp(p.length, 32));
  const int64_t words = block / 32 + 1;
  Plan plan = StartPlan(p.from, p.to);
  const BufferId overlaps = plan.AddScratch(4 * p.rows * block * words);
  const BufferId kept = plan.AddScratch(4 * p.rows * (p.most_kept + 1));
  for (int64_t number = 0; number * block < p.length; ++number) {
    const auto start = [&](std::string_view file, int64_t items, int64_t loads,
                           int64_t loops) {
      Dispatch dispatch =
          StartOperator({"ops/block.h", file}, items, loads, device);
      dispatch.loop_iterations = loops + 64;
      dispatch.Define("DST_TYPE", TypeCode(DataType::kBool))
          .Int("LENGTH", p.length)
          .Int("MOST", p.most_kept)
          .Divisor("BLOCK", block)
          .Float("BLOCK_NUMBER", static_cast<float>(number))
          .Divisor("WORDS", words)
          .Write("kept", kept);
      return dispatch;
    };
    const int64_t earlier = std::min(number * block, p.most_kept);
    plan.steps.emplace_back(start("ops/box_overlaps.kernel",
                                  p.rows * block * words, 32 + earlier / words,
                                  32 + earlier)
                                .Float("THRESHOLD", p.threshold)
                                .Int("BOX_TYPE", TypeCode(p.from[0].type))
                                .Read("boxes", p.from[0].buffer)
                                .Read("eligible", p.from[1].buffer)
                                .Write("dst", overlaps));
    plan.steps.emplace_back(
        start("ops/box_sweep.kernel", p.rows, block, block * (kMostWords + 2))
            .Define("MOST_WORDS", kMostWords)
            .Read("overlaps", overlaps)
            .Write("dst", p.to.buffer));
  }
  return std::vector{std::move(plan)};
}

LazyTensor Lower(const op::SuppressBoxes& suppress, NodeBuilder& build) {
  const LazyTensor boxes = build.Dense(build.input(0), RowMajor(3));
  const LazyTensor eligible = build.Dense(build.input(1), RowMajor(2));
  LazyTensor y = build.Allocate(build.output(), RowMajor(2));
  build.Add(SuppressBoxesProblem{{boxes.view(), eligible.view()},
                                 y.view(),
                                 y.shape[0],
                                 y.shape[1],
                                 suppress.MostKept(build.operands()),
                                 suppress.threshold});
  return y;
}

}  // namespace convd
