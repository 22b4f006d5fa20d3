#include "engine/algorithms/fft/pass.h"

#include <algorithm>
#include <array>
#include <bit>
#include <numeric>
#include <optional>
#include <string_view>
#include <utility>

#include "engine/algorithms/repair/repair.h"
#include "engine/plan/verify.h"

namespace convd {
namespace {

// Past this, a plane in one work group leaves too much of a device idle.
constexpr int64_t kMaxPlaneCells = int64_t{192} * 96;
// Smaller blocks are widened, where the pass has a choice.
constexpr int64_t kBlockCells = 2048;
// Complex cells in one round of local memory's banks, or in a line of cache.
constexpr int64_t kLineCells = 16;
constexpr int64_t kMaxRadix = 8;
constexpr int kWarp = 32;
constexpr int kGroupSize = 512;
constexpr int kWideGroupSize = 1024;

using Radices = std::array<int64_t, 4>;

// The fewest stages, largest first, with 4 x 4 in place of 8 x 2.
Radices Factor(int64_t length) {
  std::vector<int64_t> radices;
  for (const int64_t radix : {8, 7, 5, 4, 3, 2}) {
    while (length % radix == 0 &&
           (radix != 8 || length % 16 != 0 || length % 32 == 0)) {
      radices.push_back(radix);
      length /= radix;
    }
  }
  Radices padded = {1, 1, 1, 1};
  std::ranges::copy(radices, padded.begin());
  return padded;
}

Radices AcrossRadices(const Pass& pass) {
  return Factor(pass.across ? pass.columns : 1);
}

// The first and the last stage touch device memory, so they get the largest
// radices, and with them the most loads in flight.
Radices DownRadices(const Pass& pass) {
  if (!pass.down) {
    const int64_t together = std::min(pass.rows, kMaxRadix);
    return {together, 1, 1, together};
  }
  if (pass.rows <= kMaxRadix) return {pass.rows / 2, 1, 1, 2};
  const Radices radices = Factor(pass.rows);
  return {radices[0], radices[2], radices[3], radices[1]};
}

bool FewRows(const Pass& pass) { return pass.across && pass.rows < kLineCells; }

// An odd pitch puts a column's cells in different banks.
int64_t Pitch(const Pass& pass) {
  if (FewRows(pass)) return pass.columns + CeilDiv(pass.columns, kLineCells);
  return pass.across ? pass.columns | 1 : pass.columns;
}

int64_t RootCount(const Pass& pass) {
  return (pass.down ? pass.rows : 0) + (pass.across ? 2 * pass.columns : 0);
}

// Gives `pass` a group of at most `most_items`, if it then fits the device.
std::optional<Pass> Fitted(Pass pass, const DeviceInfo& device,
                           int most_items = kGroupSize) {
  const int64_t butterflies = CeilDiv(pass.rows * pass.columns, kMaxRadix);
  const int most = std::min(most_items, device.limits.group_size);
  const int64_t rounds = CeilDiv(butterflies, most - most % kWarp);
  pass.group_size =
      static_cast<int>(RoundUp(CeilDiv(butterflies, rounds), kWarp));
  // The passes that touch an image also hold the group's norms and peaks.
  const int64_t bytes = 8 * (pass.rows * Pitch(pass) + RootCount(pass)) +
                        (pass.across ? 16 * (pass.group_size + 1) : 0);
  if (bytes > UsableLocalBytes(device)) return std::nullopt;
  return pass;
}

// Of the powers of two that divide `whole`, the largest that fits as the
// block's `side`, up to `wanted` or a block of kBlockCells.
std::optional<Pass> Widest(Pass pass, int64_t Pass::* side, int64_t whole,
                           int64_t wanted, const DeviceInfo& device) {
  const auto most = static_cast<uint64_t>(
      std::max(wanted, kBlockCells / (pass.rows * pass.columns)));
  for (pass.*side = std::gcd(static_cast<int64_t>(std::bit_floor(most)), whole);
       pass.*side > 0; pass.*side /= 2) {
    if (const auto fitted = Fitted(pass, device)) return fitted;
  }
  return std::nullopt;
}

std::optional<Pass> ColumnPass(const Dims& tile, int64_t rows, int64_t line,
                               const DeviceInfo& device) {
  return Widest({.tile = tile, .rows = rows, .line = line, .down = true},
                &Pass::columns, line, kLineCells, device);
}

int64_t StageCount(const Radices& radices) {
  return std::ranges::count_if(radices, [](int64_t r) { return r > 1; });
}

}  // namespace

std::vector<Pass> PassesOf(const Dims& tile, const DeviceInfo& device) {
  const int64_t height = tile[kHeight];
  const int64_t width = tile[kWidth] / 2;
  Pass rows = {.tile = tile, .columns = width, .line = width, .across = true};
  Pass plane = rows;
  plane.rows = height;
  plane.down = height > 1;

  std::vector<std::optional<Pass>> passes = {Fitted(plane, device)};
  if (height > 1 && (!passes[0] || height * width > kMaxPlaneCells)) {
    passes = {Widest(rows, &Pass::rows, height, kMaxRadix, device),
              ColumnPass(tile, height, width, device)};
  }
  if (tile[kDepth] > 1) {
    passes.push_back(ColumnPass(tile, tile[kDepth], height * width, device));
  }
  std::vector<Pass> fitted;
  for (const std::optional<Pass>& pass : passes) {
    if (!pass) return {};
    fitted.push_back(*pass);
  }
  return fitted;
}

std::optional<Pass> Widened(const Pass& pass, const DeviceInfo& device) {
  const std::optional<Pass> wide = Fitted(pass, device, kWideGroupSize);
  return wide && wide->group_size > pass.group_size ? wide : std::nullopt;
}

void AddPass(Dispatch& dispatch, const Pass& pass, Direction direction,
             PassGrid grid) {
  static constexpr std::array<std::string_view, 4> kAcross = {
      "ACROSS_0", "ACROSS_1", "ACROSS_2", "ACROSS_3"};
  static constexpr std::array<std::string_view, 4> kDown = {"DOWN_0", "DOWN_1",
                                                            "DOWN_2", "DOWN_3"};
  const Radices across = AcrossRadices(pass);
  const Radices down = DownRadices(pass);
  int64_t used = 0;
  for (size_t i = 0; i < across.size(); ++i) {
    dispatch.Define(kAcross[i], across[i]).Define(kDown[i], down[i]);
    used |= (1 << across[i]) | (pass.down ? 1 << down[i] : 0);
  }
  dispatch.group_size = pass.group_size;
  dispatch.groups = grid.tiles * grid.planes * pass.blocks();
  dispatch.files.insert(dispatch.files.end(),
                        {"fft/butterfly.h", "fft/block.h"});
  dispatch.Define("RADICES", used)
      .Define("FORWARD", direction != Direction::kInverse ? 1 : 0)
      .Define("INVERSE", direction != Direction::kForward ? 1 : 0)
      .Define("ACROSS", pass.across ? 1 : 0)
      .Define("DOWN", pass.down ? 1 : 0)
      .Define("FEW_ROWS", FewRows(pass) ? 1 : 0)
      .Define("ROWS", pass.rows)
      .Define("COLUMNS", pass.columns)
      .Define("PITCH", Pitch(pass))
      .Define("LINE", pass.line)
      .Define("CELLS", CellsOf(pass.tile))
      .Define("TILE_H", pass.tile[kHeight])
      .Divisor("PLANES", grid.planes)
      .Local("cells", pass.rows * Pitch(pass), 2)
      .Local("roots", RootCount(pass), 2);
}

void FinishPass(Dispatch& dispatch, const Pass& pass, Direction direction,
                CellWork cell, double bytes, const DeviceInfo& device) {
  // An inner loop of pass.kernel always runs to the largest radix.
  constexpr int64_t kLoopsPerButterfly = 5 * (kMaxRadix + 1);
  constexpr double kStageInstructions = 20;  // For one cell.
  constexpr double kRootInstructions = 40;
  const int64_t ways = direction == Direction::kThereAndBack ? 2 : 1;
  const int64_t cells = pass.rows * pass.columns;
  const Radices across = AcrossRadices(pass);
  const Radices down = DownRadices(pass);
  const auto rounds = [&](int64_t radix) {
    return CeilDiv(cells / radix, pass.group_size);
  };
  const int64_t combs = rounds(down[3]);
  int64_t butterflies = 2 * combs;
  for (const int64_t radix :
       {across[0], across[1], across[2], across[3], down[1], down[2]}) {
    butterflies += radix > 1 ? rounds(radix) : 0;
  }
  const int64_t roots = CeilDiv(RootCount(pass), pass.group_size);
  dispatch.files.emplace_back("fft/pass.kernel");
  dispatch.loop_iterations = kRecordingLoops + roots + 20 +
                             ways * butterflies * kLoopsPerButterfly +
                             combs * cell.loop_iterations * (kMaxRadix + 2);

  const auto stages = static_cast<double>(
      ways * (StageCount(across) + (pass.down ? StageCount(down) : 1)));
  const double own = static_cast<double>(cells) / pass.group_size;
  dispatch.estimated_us = EstimateUs(
      dispatch,
      {.instructions = 150 + kRootInstructions * static_cast<double>(roots) +
                       own * (kStageInstructions * stages + cell.instructions),
       .round_trips =
           static_cast<double>(combs) * cell.round_trips + stages / 8,
       .registers = 64,
       .bytes = bytes},
      device);
}

}  // namespace convd
