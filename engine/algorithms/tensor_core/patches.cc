#include "engine/algorithms/tensor_core/patches.h"

#include <algorithm>
#include <bit>
#include <cstdlib>

namespace convd::tensor_core {
namespace {

// A word has a bit for each row and column of the filter, and one to spare.
constexpr int64_t kMaxRowsAndColumns = 31;
// Keeps the numbers of cells in the padding, and of their chunks, in 32 bits.
constexpr int64_t kMaxReachCells = 1 << 20;

bool IsPlanar(const Problem& p) {
  return p.input[kDepth] == 1 && p.output[kDepth] == 1 &&
         p.filter[kDepth] == 1 && p.pad[kDepth] == 0 && p.upsample == kOnes;
}

// How far a window can lie from its position's own place in the input.
int64_t ReachCells(const Problem& p) {
  const auto reach = [&](int axis) {
    return std::min(p.window(axis) + std::abs(p.pad[axis]), kMaxReachCells);
  };
  return (reach(kHeight) - 1) * p.input[kWidth] + reach(kWidth);
}

}  // namespace

std::optional<Patches> PatchesFor(const Operands& operands, int rows,
                                  bool banded) {
  const Problem& p = operands.view;
  if (!IsPlanar(p) ||
      p.filter[kHeight] + p.filter[kWidth] > kMaxRowsAndColumns ||
      ReachCells(p) >= kMaxReachCells) {
    return std::nullopt;
  }
  // How many cells a window moves on: within a row, to the next row, and to the
  // next sample. It must never move back.
  const int64_t width = p.input[kWidth];
  const int64_t along = p.stride[kWidth];
  const int64_t row_cells = (p.output[kWidth] - 1) * along;
  const int64_t down =
      p.output[kHeight] > 1 ? p.stride[kHeight] * width - row_cells : along;
  const int64_t across =
      (p.input[kHeight] - (p.output[kHeight] - 1) * p.stride[kHeight]) * width -
      row_cells;
  if (down < 0 || across < 0) return std::nullopt;

  Patches patches{.sliced = operands.in_chunks % kStepChunks == 0};
  if (!patches.sliced && (banded || p.groups > 1)) return std::nullopt;
  if (patches.sliced) patches.slices = operands.in_chunks / kStepChunks;
  if (banded) patches.bands = p.filter[kHeight];
  patches.steps = operands.steps / patches.count();
  if ((patches.sliced ? p.taps() : operands.steps * kStepChunks) >
      kMaxTapEntries) {
    return std::nullopt;
  }
  patches.window_cells =
      (banded ? 0 : (p.window(kHeight) - 1) * width) + p.window(kWidth);

  const int64_t moves = std::min<int64_t>(rows, p.positions()) - 1;
  const int64_t longer_down = std::max(down, along);
  const int64_t cells =
      patches.window_cells + moves * along +
      CeilDiv(moves, p.output[kWidth]) * (longer_down - along) +
      CeilDiv(moves, Volume(p.output)) *
          std::max<int64_t>(across - longer_down, 0);
  if (cells >= kMaxReachCells) return std::nullopt;
  const int64_t chunks = patches.sliced ? kStepChunks : operands.in_chunks;
  patches.bytes =
      (RoundUp(cells * chunks, kStepChunks) + kStepChunks) * kChunkBytes;

  // Neighbouring rows of a matrix lie chunks * along chunks apart. If that is
  // odd, eight of them fall into different banks. The swizzle makes up for each
  // factor of two.
  const int twos = std::countr_zero(static_cast<uint64_t>(chunks * along));
  patches.swizzle_shift = std::clamp(twos, 3, 16);
  patches.swizzle_mask = ((1 << std::min(twos, 3)) - 1) * kChunkBytes;
  return patches;
}

}  // namespace convd::tensor_core
