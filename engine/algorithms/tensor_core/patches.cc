#include "engine/algorithms/tensor_core/patches.h"

#include <algorithm>
#include <array>
#include <bit>
#include <cstdlib>

namespace convd::tensor_core {
namespace {

// A word has a bit for each row, column and plane of the filter, and one to
// spare.
constexpr int64_t kMaxFilterSides = 31;
// Keeps the numbers of cells in the padding, and of their chunks, in 32 bits.
constexpr int64_t kMaxReachCells = 1 << 20;

bool IsPlanar(const Problem& p) {
  return p.input[kDepth] == 1 && p.output[kDepth] == 1 &&
         p.filter[kDepth] == 1 && p.pad[kDepth] == 0;
}

// How far a window can lie from its position's own place in the input.
int64_t ReachCells(const Problem& p) {
  const auto reach = [&](int axis) {
    return std::min(p.window(axis) + std::abs(p.pad[axis]), kMaxReachCells);
  };
  const int64_t rows =
      (reach(kDepth) - 1) * p.input[kHeight] + reach(kHeight) - 1;
  return std::min(rows, kMaxReachCells) * p.input[kWidth] + reach(kWidth);
}

}  // namespace

std::optional<Patches> PatchesFor(const Operands& operands, int rows,
                                  bool banded) {
  const Problem& p = operands.view;
  const int64_t sides = (IsPlanar(p) ? 0 : p.filter[kDepth]) +
                        p.filter[kHeight] + p.filter[kWidth];
  if (p.upsample != kOnes || sides > kMaxFilterSides ||
      ReachCells(p) >= kMaxReachCells) {
    return std::nullopt;
  }
  // How many cells a window moves on: within a row, to the next row, to the
  // next plane, and to the next sample. It must never move back.
  const int64_t width = p.input[kWidth];
  const Dims pitches = {p.input[kHeight] * width, width, 1};
  std::array<int64_t, 4> moves{};
  int64_t covered = 0;  // By all the moves along the axes so far.
  for (const int axis : {kWidth, kHeight, kDepth}) {
    const int64_t step = p.stride[axis] * pitches[axis];
    if (p.output[axis] > 1 || axis == kWidth)
      moves[kWidth - axis] = step - covered;
    covered += (p.output[axis] - 1) * step;
  }
  if (p.batch > 1) moves.back() = Volume(p.input) - covered;
  if (std::ranges::min(moves) < 0) return std::nullopt;
  const int64_t along = moves[0];

  Patches patches{.sliced = operands.in_chunks % kStepChunks == 0};
  if (!patches.sliced &&
      (banded || p.groups > 1 || operands.planes != p.filter[kDepth])) {
    return std::nullopt;
  }
  if (patches.sliced) patches.slices = operands.in_chunks / kStepChunks;
  patches.bands = p.filter[kDepth] * (banded ? p.filter[kHeight] : 1);
  patches.steps = operands.steps / patches.count();
  if ((patches.sliced ? p.taps() : operands.steps * kStepChunks) >
      kMaxTapEntries) {
    return std::nullopt;
  }
  patches.window_cells =
      (banded ? 0 : (p.window(kHeight) - 1) * width) + p.window(kWidth);

  // A longer kind of move comes once in each `period` positions.
  const int64_t count = std::min<int64_t>(rows, p.positions()) - 1;
  int64_t cells = patches.window_cells + count * along;
  int64_t longest = along;
  int64_t period = 1;
  for (const int axis : {kWidth, kHeight, kDepth}) {
    period *= p.output[axis];
    const int64_t move = std::max(moves[kWidth - axis + 1], longest);
    cells += CeilDiv(count, period) * (move - longest);
    longest = move;
  }
  if (cells >= kMaxReachCells) return std::nullopt;
  patches.cells = cells;
  const int64_t chunks = patches.sliced ? kStepChunks : operands.in_chunks;
  patches.bytes =
      (RoundUp(cells * chunks, kStepChunks) + kStepChunks) * kChunkBytes;
  patches.swizzle = SwizzleFor(chunks * along);
  return patches;
}

// If `chunks_apart` is odd, eight rows fall into different banks. The swizzle
// makes up for each factor of two.
Swizzle SwizzleFor(int64_t chunks_apart) {
  const int twos = std::countr_zero(static_cast<uint64_t>(chunks_apart));
  return {.shift = std::clamp(twos, 3, 16),
          .mask = ((1 << std::min(twos, 3)) - 1) * kChunkBytes};
}

}  // namespace convd::tensor_core
