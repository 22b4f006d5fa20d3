#include "engine/algorithms/tensor_core/gemm_kernel.h"

#include <algorithm>

namespace convd::tensor_core {
namespace {

// Each multiplication truncates its sum, by about 3e-8 of it. These many steps
// of float16 lose under 1e-6 of the terms' magnitude where they cancel.
constexpr int kFloat16FoldSteps = 32;
// Ordinary float32 sums of more terms than this drift on flat images.
constexpr int64_t kMaxFolds = 128;

// The files that follow lib/, in order.
std::vector<std::string_view> FilesFor(const Operands& operands,
                                       const Tile& tile) {
  if (operands.form == Form::kSmall) {
    return {"tensor_core/tile.h", "tensor_core/hopper.h", "tensor_core/cells.h",
            "tensor_core/finish.h", "tensor_core/small.kernel"};
  }
  std::vector<std::string_view> files = {"tensor_core/tile.h"};
  if (tile.ptx_target() == 90) files.emplace_back("tensor_core/hopper.h");
  if (tile.persistent) {
    files.insert(files.end(), {"tensor_core/cells.h", "tensor_core/patch.h"});
  } else {
    files.emplace_back("tensor_core/stage.h");
  }
  if (tile.instruction == Instruction::kWgmma) {
    files.insert(files.end(),
                 {"tensor_core/wgmma_operands.h", "tensor_core/wgmma.h",
                  "tensor_core/wgmma_step.h"});
  } else {
    files.emplace_back(tile.instruction == Instruction::kBundle
                           ? "tensor_core/bundle.h"
                           : "tensor_core/mma.h");
  }
  files.emplace_back("tensor_core/finish.h");
  if (tile.persistent) {
    if (operands.scaled()) {
      files.insert(files.end(), {"tensor_core/scale.h", "tensor_core/scaled.h",
                                 "tensor_core/recompute.h"});
    } else {
      files.emplace_back("tensor_core/fold.h");
    }
    files.insert(files.end(),
                 {"tensor_core/ring.h", "tensor_core/persistent.kernel"});
  } else {
    files.emplace_back(operands.form == Form::kStem
                           ? "tensor_core/stem.kernel"
                           : "tensor_core/gemm.kernel");
  }
  return files;
}

}  // namespace

int FoldSteps(const Operands& operands, int64_t steps) {
  if (operands.parts == 2 || operands.scaled()) return 1;
  const bool exact = IsQuantized(operands.view.type);
  return exact || steps <= kFloat16FoldSteps ? 0 : kFloat16FoldSteps;
}

int64_t MostSplitSteps(const Operands& operands) {
  const int fold_steps = FoldSteps(operands, operands.steps);
  return fold_steps == 0 ? operands.steps : kMaxFolds * fold_steps;
}

std::vector<Split> SplitsFor(int64_t steps, int64_t fewest, int64_t tiles,
                             const DeviceInfo& device) {
  std::vector<Split> splits = {{steps, fewest}};
  for (const int halves : {1, 2, 4}) {
    const int64_t wanted = std::clamp<int64_t>(
        device.speed.compute_units * halves / 2 / tiles, 1, kMaxSplits);
    const int64_t count =
        CeilDiv(steps, std::max<int64_t>(CeilDiv(steps, wanted), 2));
    if (count > splits.back().splits) splits.push_back({steps, count});
  }
  return splits;
}

int64_t TileCount(const Operands& operands, const Tile& tile) {
  const Problem& view = operands.view;
  return CeilDiv(view.positions(), tile.rows) *
         CeilDiv(view.out_channels, tile.columns) * view.groups;
}

Dispatch GemmKernel(Plan& plan, const Problem& problem,
                    const Operands& operands, const Tile& tile,
                    int64_t splits) {
  const int64_t tiles = TileCount(operands, tile);
  Dispatch kernel = StartKernel(problem, tile.group_size(), tiles * splits);
  kernel.ptx_target = tile.ptx_target();
  kernel.files.emplace_back("tensor_core/ptx.h");
  if (problem.quantization) kernel.files.emplace_back("lib/ptx_bytes.h");
  AddInput(kernel, operands.view, true, operands.input);
  AddEpilogue(kernel, problem, {operands.weights});
  for (const std::string_view file : FilesFor(operands, tile))
    kernel.files.push_back(file);
  const bool wide = problem.layout == Layout::kNhwc &&
                    problem.out_channels % (4 * operands.run) == 0;
  const Problem& view = operands.view;
  const bool pointwise = view.filter == kOnes && view.stride == kOnes &&
                         view.upsample == kOnes && view.pad == Dims{} &&
                         view.input == view.output;
  kernel.Define("WEIGHT_TYPE", static_cast<int>(problem.weight_type))
      .Define("ELEMENT_BYTES", SizeOf(problem.type))
      .Define("TILE_M", tile.rows)
      .Define("TILE_N", tile.columns)
      .Define("WEIGHT_ROWS", tile.weight_rows())
      .Define("WARPS_M", tile.warps_m)
      .Define("WARP_N", tile.columns / tile.warps_n)
      .Define("LAG", tile.lag)
      .Define("PERSISTENT", tile.persistent ? 1 : 0)
      .Define("PARTS", operands.parts)
      .Define("SCALED", operands.scaled() ? 1 : 0)
      .Define("RUN", operands.run)
      .Define("WIDE_STORES", wide ? 1 : 0)
      .Define(kSpecializedFlag, 0)
      .Int("POINTWISE", pointwise ? 1 : 0)
      .Divisor("IN_CHUNKS", operands.in_chunks)
      .Int("COLUMNS_PADDED", operands.columns_padded)
      .Int("PADDING_BYTE", PaddingByte(problem))
      .Divisor("TILES_N", CeilDiv(operands.view.out_channels, tile.columns))
      .Int("STEPS", operands.steps);
  if (operands.scaled()) {
    kernel.Int("EXACT_AT", operands.exact_at)
        .Int("SCALES_AT", operands.scales_at);
  }
  // gemm.kernel serves whole and split sums alike, so that it is compiled once.
  kernel.Divisor("SPLITS", splits).parameters.back().fixed =
      tile.persistent && splits == 1;
  // See PARTIAL_QUADS in finish.h.
  const int64_t partial_bytes = kernel.groups * tile.multipliers() *
                                (tile.sums() + (operands.scaled() ? 4 : 0)) * 4;
  // Each real buffer adds to the host's time for a launch.
  kernel.Write("partials", plan.AddScratch(splits > 1 ? partial_bytes : 0), 4)
      .Write("counters", splits > 1 ? plan.Add({Role::kCounters, tiles * 4})
                                    : plan.AddScratch(0));
  return kernel;
}

}  // namespace convd::tensor_core
