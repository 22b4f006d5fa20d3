#include "engine/algorithms/fft/tiling.h"

#include <algorithm>
#include <array>
#include <limits>
#include <optional>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "engine/algorithms/parts/guard.h"

namespace convd {
namespace {

// Each has at most four stages, and so has its half. The last two serve only
// tiles of one row, and the first two only depth.
constexpr auto kSizes = std::to_array<int64_t>(
    {4,   8,   16,  24,  32,  40,  48,  56,   64,   72,   80,   96,  128,
     160, 192, 256, 384, 512, 640, 768, 1024, 1536, 2048, 4096, 8192});
constexpr int64_t kMinSize = 16;
constexpr int64_t kMinLineSize = 128;
// By the number of axes that are transformed.
constexpr std::array<int64_t, 3> kMaxSize = {8192, 2048, 256};
// Past this many windows, a larger tile wastes hardly less and costs memory.
constexpr int64_t kMaxWindows = 8;
constexpr int64_t kMaxLineWindows = 32;
// Larger spectra are offered only if nothing smaller will do.
constexpr int64_t kMaxSpectraBytes = 256 << 20;
// A fitted tile is a kernel more to compile, so it must cut the load this far.
constexpr double kFittedLoadShare = 0.9;
// What a work group costs besides its cells, counted in cells.
constexpr double kGroupCells = 256;

int64_t SizeAtLeast(int64_t cells) {
  return *std::ranges::lower_bound(kSizes, std::min(cells, kSizes.back()));
}

// A fifth of a tile, at least, should yield outputs along each axis.
int64_t LeastSize(int64_t span) { return span + (span - 1) / 4; }

// The filter in parts that tiles of `largest` cells along each axis can hold.
Tiling CutFilter(const Problem& problem, int64_t largest) {
  Tiling tiling;
  for (int axis = kDepth; axis <= kWidth; ++axis) {
    const int64_t taps = problem.filter[axis];
    const int64_t dilation = problem.dilation[axis];
    if (LeastSize(problem.window(axis)) > largest) {
      tiling.parts[axis] = CeilDiv(taps, largest / 2 / dilation + 1);
    }
    tiling.part_taps[axis] = CeilDiv(taps, tiling.parts[axis]);
    tiling.span[axis] = (tiling.part_taps[axis] - 1) * dilation + 1;
  }
  return tiling;
}

// A tile in proportion to the window, with `longest` cells on its longest axis.
Dims Proportioned(const Dims& span, int64_t longest, bool line) {
  const int64_t widest = std::ranges::max(span);
  Dims size;
  for (int axis = kDepth; axis <= kWidth; ++axis) {
    const int64_t least = axis == kDepth ? 1 : kMinSize;
    size[axis] =
        SizeAtLeast(std::max(CeilDiv(longest * span[axis], widest), least));
  }
  if (span[kDepth] == 1) size[kDepth] = 1;
  if (line) size[kHeight] = 1;
  return size;
}

// Appends `tiling`, and its wide form if it has one.
void Append(Tiling tiling, const DeviceInfo& device,
            std::vector<Tiling>& tilings) {
  tilings.push_back(tiling);
  if (tiling.passes.size() > 1) return;
  if (const auto wide = Widened(tiling.passes[0], device)) {
    tiling.passes = {*wide};
    tiling.wide = true;
    tilings.push_back(tiling);
  }
}

// With `line`, tiles are one row high, which needs a filter of one row.
void AppendTilings(const Problem& problem, const DeviceInfo& device, bool line,
                   std::vector<Tiling>& tilings) {
  const int axes = line ? 1 : problem.filter[kDepth] > 1 ? 3 : 2;
  const auto fits = [&](int64_t size) {
    return size <= kMaxSize[axes - 1] &&
           !PassesOf({axes == 3 ? size : 1, line ? 1 : size, size}, device)
                .empty();
  };
  const auto largest = std::find_if(kSizes.rbegin(), kSizes.rend(), fits);
  if (largest == kSizes.rend()) return;

  Tiling tiling = CutFilter(problem, *largest);
  const int64_t widest = std::ranges::max(tiling.span);
  const int64_t least =
      std::max(LeastSize(widest), line ? kMinLineSize : kMinSize);
  const int64_t most = std::min(
      *largest,
      std::max(widest * (line ? kMaxLineWindows : kMaxWindows), 2 * least));
  const size_t before = tilings.size();
  for (const int64_t longest : kSizes) {
    if (longest < least) continue;
    tiling.size = Proportioned(tiling.span, longest, line);
    if (tilings.size() > before &&
        (longest > most || tiling.SpectraBytes(problem) > kMaxSpectraBytes)) {
      break;
    }
    tiling.passes = PassesOf(tiling.size, device);
    if (!tiling.passes.empty()) Append(tiling, device, tilings);
  }
}

// The cells that the busiest compute unit transforms back, if a work group
// takes a whole plane.
double LoadOf(const Tiling& tiling, const Problem& problem,
              const DeviceInfo& device) {
  const int64_t planes = problem.batch * problem.all_out_channels() *
                         Volume(BoxesIn(problem.output, tiling.Yield(problem)));
  return static_cast<double>(CeilDiv(planes, device.speed.compute_units)) *
         (static_cast<double>(tiling.cells()) + kGroupCells);
}

// A small problem has few planes for each compute unit, so the tiles that
// follow its window may leave many units idle. Returns the tile of one pass, of
// any height and width, that shares the work out clearly better than all
// `others`.
std::optional<Tiling> FittedTiling(const Problem& problem,
                                   const DeviceInfo& device,
                                   const std::vector<Tiling>& others) {
  double least_load = std::numeric_limits<double>::infinity();
  std::optional<Tiling> tiling;
  for (const Tiling& other : others) {
    if (other.passes.size() > 1 || other.size[kHeight] == 1) continue;
    least_load =
        std::min(least_load, kFittedLoadShare * LoadOf(other, problem, device));
    tiling = other;
  }
  if (!tiling) return std::nullopt;
  const auto suits = [&](int64_t size, int axis) {
    const int64_t span = tiling->span[axis];
    return size >= std::max(LeastSize(span), kMinSize) &&
           size <= std::max(span * kMaxWindows, 2 * kMinSize);
  };
  std::optional<Tiling> best;
  tiling->wide = false;
  tiling->fitted = true;
  for (const int64_t height : kSizes) {
    for (const int64_t width : kSizes) {
      if (!suits(height, kHeight) || !suits(width, kWidth)) continue;
      tiling->size = {1, height, width};
      const double load = LoadOf(*tiling, problem, device);
      if (load >= least_load ||
          tiling->SpectraBytes(problem) > kMaxSpectraBytes) {
        continue;
      }
      tiling->passes = PassesOf(tiling->size, device);
      if (tiling->passes.size() != 1) continue;
      least_load = load;
      best = tiling;
    }
  }
  return best;
}

}  // namespace

std::string Tiling::Name() const {
  const auto* first =
      std::ranges::find_if(size, [](int64_t cells) { return cells > 1; });
  return absl::StrCat("tile ", absl::StrJoin(first, size.end(), "x"),
                      wide ? " wide" : "");
}

Dims Tiling::Yield(const Problem& problem) const {
  Dims yield;
  for (int axis = kDepth; axis <= kWidth; ++axis) {
    yield[axis] = (size[axis] - span[axis]) / problem.stride[axis] + 1;
    // Windows may wrap where both the cells that they miss and the cells that
    // they meet are padding. So one tile can be shorter than the padded input.
    const int64_t pad = problem.pad[axis];
    const int64_t last = (problem.output[axis] - 1) * problem.stride[axis];
    const int64_t input_end =
        pad + (problem.input[axis] - 1) * problem.upsample[axis] + 1;
    if (parts[axis] == 1 && last < size[axis] && input_end <= size[axis] &&
        last + span[axis] - size[axis] <= pad) {
      yield[axis] = problem.output[axis];
    }
    yield[axis] = std::min(yield[axis], problem.output[axis]);
  }
  return yield;
}

std::vector<Tiling> TilingsOf(const Problem& problem,
                              const DeviceInfo& device) {
  std::vector<Tiling> tilings;
  const bool one_row = problem.taps() == problem.filter[kWidth];
  if (one_row) AppendTilings(problem, device, true, tilings);
  // A short filter of one row may meet short rows, which fill no line.
  if (!one_row || LeastSize(problem.window(kWidth)) < kMinLineSize) {
    AppendTilings(problem, device, false, tilings);
  }
  // A CPU's few cores are busy with any tile, and it compiles for seconds.
  if (device.is_gpu) {
    if (const auto fitted = FittedTiling(problem, device, tilings)) {
      Append(*fitted, device, tilings);
    }
  }
  return tilings;
}

}  // namespace convd
