// The two kernels that never store the scores.
#include <algorithm>
#include <array>
#include <utility>

#include "absl/strings/str_cat.h"
#include "common/status_macros.h"
#include "engine/algorithms/attention/attention.h"
#include "engine/algorithms/operator_parts/operator_kernel.h"
#include "engine/algorithms/parts/cost.h"
#include "engine/plan/verify.h"

namespace convd {
namespace {

constexpr size_t kStackAxes = 3;

struct ViewNames {
  std::string_view buffer, type, at, row;
  std::array<std::string_view, 6> strides;
};
#define CONVD_VIEW(buffer, x) \
  ViewNames { buffer, x "_TYPE", x "_AT", x "_ROW", CONVD_NUMBERED(x) }
constexpr std::array kViews = {CONVD_VIEW("dst", "DST"), CONVD_VIEW("q", "Q"),
                               CONVD_VIEW("k", "K"), CONVD_VIEW("v", "V"),
                               CONVD_VIEW("bias", "BIAS")};

// The most elements, up to 8, of which each row of q, k, v and the output is a
// multiple, and on a multiple of which it starts.
int64_t RunOf(const AttentionProblem& p) {
  const auto of = [&](const View& view, int64_t rows, int64_t columns) {
    Shape shape = p.stack;
    shape.insert(shape.end(), {rows, columns});
    return AlignedRun(shape, view);
  };
  return std::min(
      {of(p.from[0], p.queries, p.depth), of(p.from[1], p.keys, p.depth),
       of(p.from[2], p.keys, p.width), of(p.to, p.queries, p.width)});
}

// What a work group has of one head's output.
struct Tile {
  int64_t queries;
  int64_t columns;
};

// A dispatch with all that ops/attention.h needs.
absl::StatusOr<Dispatch> Start(const AttentionProblem& p,
                               std::vector<std::string_view> files,
                               const Tile& tile, int group_size,
                               const DeviceInfo& device) {
  std::vector<View> views = {p.to};
  views.insert(views.end(), p.from.begin(), p.from.end());
  const std::vector<View> whole = views;
  Shape stack = Collapse(p.stack, views);
  if (stack.size() > kStackAxes) {
    return absl::ResourceExhaustedError(
        "its heads lie along too many separate axes");
  }
  stack.resize(kStackAxes, 1);
  const int64_t tiles = CeilDiv(p.queries, tile.queries);
  const int64_t slabs = CeilDiv(p.width, tile.columns);
  files.insert(files.begin(), "ops/attention.h");
  Dispatch dispatch = StartOperator(std::move(files), 1, 1, device);
  dispatch.group_size = group_size;
  dispatch.groups = p.heads() * tiles * slabs;
  dispatch.Define("FIXED_TYPES", 1)
      .Define("BIASED", p.biased() ? 1 : 0)
      .Int("QUERIES", p.queries)
      .Int("KEYS", p.keys)
      .Divisor("TILES", tiles)
      .Divisor("SLABS", slabs)
      .Divisor("SIZE_0", stack[0])
      .Divisor("SIZE_1", stack[1])
      .Float("SCALE", p.scale);
  for (size_t i = 0; i < views.size(); ++i) {
    const ViewNames& names = kViews[i];
    views[i].strides.resize(kStackAxes);
    for (size_t axis = 0; axis < kStackAxes; ++axis)
      dispatch.Int(names.strides[axis], views[i].strides[axis]);
    dispatch.Define(names.type, TypeCode(views[i].type))
        .Int(names.at, views[i].offset)
        .Int(names.row, whole[i].strides[p.stack.size()]);
    i == 0 ? dispatch.Write(names.buffer, views[i].buffer)
           : dispatch.Read(names.buffer, views[i].buffer);
  }
  if (p.biased()) dispatch.Int("BIAS_KEY", p.from[3].strides.back());
  return dispatch;
}

double TensorBytes(const AttentionProblem& p) {
  return static_cast<double>(p.heads()) *
         static_cast<double>(p.queries + p.keys) *
         static_cast<double>((p.depth + p.width) * SizeOf(p.to.type));
}

Plan PlanOf(const AttentionProblem& p, std::string variant, Dispatch dispatch,
            double flops_per_us) {
  Plan plan = StartPlan(p.from, p.to);
  plan.variant = std::move(variant);
  plan.arithmetic_us = 2 * static_cast<double>(p.heads() * p.queries) *
                       static_cast<double>(p.keys) *
                       static_cast<double>(p.depth + p.width) / flops_per_us;
  plan.steps.emplace_back(std::move(dispatch));
  return plan;
}

// A variant of tensor_core/attention.kernel.
struct Form {
  bool wgmma;
  int warps;
  int64_t keys;  // Of a step.
  int64_t stages = 2;
};
constexpr auto kForms = std::to_array<Form>({{true, 4, 64, 3},
                                             {true, 8, 64, 4},
                                             {true, 16, 64, 4},
                                             {true, 4, 32},
                                             {true, 8, 32},
                                             {false, 4, 64},
                                             {false, 8, 64},
                                             {false, 4, 32},
                                             {false, 8, 32},
                                             {false, 2, 16}});

struct Sizes {
  int64_t depth;    // With its padding.
  int64_t columns;  // Of a work group's output, likewise.
  bool keeps_queries;
  int64_t local_bytes;
  int registers;  // About.
};

Sizes SizesOf(const AttentionProblem& p, const Form& form) {
  // Sums for this many columns fill half of a work item's registers.
  constexpr int64_t kWidestSlab = 256;
  const int64_t depth = RoundUp(p.depth, 16);
  const int64_t columns = RoundUp(
      CeilDiv(p.width, CeilDiv(p.width, kWidestSlab)), form.wgmma ? 64 : 16);
  const auto row_bytes = [&](int64_t elements) {
    return form.wgmma ? 2 * RoundUp(elements, 64) : 2 * elements + 16;
  };
  const bool keeps_queries = !form.wgmma && depth <= 128;
  return {
      depth, columns, keeps_queries,
      16 * form.warps * row_bytes(depth) +
          form.stages * form.keys * (row_bytes(depth) + row_bytes(columns)) +
          (form.wgmma ? 1024 : 0),
      static_cast<int>((p.biased() ? 68 : 48) + (columns + form.keys) / 2 +
                       (keeps_queries ? depth / 4 : 0))};
}

absl::StatusOr<Dispatch> TensorCoreKernel(const AttentionProblem& p,
                                          const Form& form,
                                          const DeviceInfo& device) {
  const Sizes sizes = SizesOf(p, form);
  // A kernel that needs more local memory than others have must be compiled for
  // Hopper.
  const bool hopper =
      form.wgmma || sizes.local_bytes + kCompilerLocalBytes > 48 << 10;
  std::vector<std::string_view> files = {"tensor_core/ptx.h",
                                         "tensor_core/matrices.h"};
  if (hopper) files.emplace_back("tensor_core/hopper.h");
  if (form.wgmma) {
    files.insert(files.end(),
                 {"tensor_core/wgmma_operands.h", "tensor_core/wgmma.h",
                  "tensor_core/attention_wgmma.h"});
  } else {
    files.emplace_back("tensor_core/attention_mma.h");
  }
  files.emplace_back("tensor_core/attention.kernel");
  ASSIGN_OR_RETURN(
      Dispatch dispatch,
      Start(p, std::move(files), {int64_t{16} * form.warps, sizes.columns},
            32 * form.warps, device));
  dispatch.ptx_target = hopper ? 90 : 80;
  dispatch.registers = sizes.registers;
  dispatch.Define("TYPE", TypeCode(DataType::kFloat16))
      .Define("DEPTH", p.depth)
      .Define("WIDTH", p.width)
      .Define("PADDED_DEPTH", sizes.depth)
      .Define("COLUMNS", sizes.columns)
      .Define("KEEPS_QUERIES", sizes.keeps_queries ? 1 : 0)
      .Define("COPY_RUN", RunOf(p))
      .Define("STEP_KEYS", form.keys)
      .Define("WARP_N", form.keys)
      .Define("STAGES", form.stages)
      .Local("stages", sizes.local_bytes / 16, 4);
  // An `mma` and its share of the loads take about 12 slots of the scheduler.
  // The same products with `wgmma` hold a warp up for about 4.
  const int64_t steps = CeilDiv(p.keys, form.keys);
  const int64_t cells = form.keys * (sizes.depth + sizes.columns);
  const int64_t step_instructions = (form.wgmma ? 4 : 12) * cells / 128 +
                                    6 * form.keys + sizes.columns / 2 +
                                    cells / (int64_t{32} * form.warps);
  dispatch.estimated_us = EstimateUs(
      dispatch,
      {.instructions = static_cast<double>(200 + steps * step_instructions),
       .round_trips =
           3 + static_cast<double>(steps) / static_cast<double>(form.stages),
       .registers = sizes.registers,
       .bytes = TensorBytes(p)},
      device);
  return dispatch;
}

}  // namespace

Candidates PortableAttentionCandidates(const AttentionProblem& p,
                                       const DeviceInfo& device) {
  // ops/attention.kernel has these numbers too.
  constexpr Tile kTile = {32, 64};
  constexpr int64_t kKeys = 64;
  constexpr int kGroupSize = 128;
  ASSIGN_OR_RETURN(Dispatch dispatch, Start(p, {"ops/attention.kernel"}, kTile,
                                            kGroupSize, device));
  const bool wide = RunOf(p) >= 4;
  dispatch.Int("DEPTH", p.depth)
      .Int("WIDTH", p.width)
      .Int("WIDE", wide ? 1 : 0)
      .Local("tops", kGroupSize, 4)
      .Local("weights", kKeys * kTile.queries / 4, 4);
  const int64_t steps = CeilDiv(p.keys, kKeys);
  const int64_t loads = 8 * CeilDiv(p.depth, 4) + kKeys + 8;
  dispatch.loop_iterations = steps * (loads * (kLaneLoops + 3) + 64) + 128;
  dispatch.estimated_us = EstimateUs(
      dispatch,
      {.instructions =
           static_cast<double>(steps * (28 * (p.depth + kKeys) + 500)),
       .round_trips = static_cast<double>(steps * loads) / 32,
       .registers = 96,
       .bytes = TensorBytes(p)},
      device);
  return std::vector{
      PlanOf(p, "portable", std::move(dispatch), device.speed.flops_per_us)};
}

Candidates TensorCoreAttentionCandidates(const AttentionProblem& p,
                                         const DeviceInfo& device) {
  constexpr int64_t kLongestRow = 512;
  // How many times as fast as float32 arithmetic `mma` is in float16.
  constexpr double kPeakRatio = 10;
  if (device.ptx_target < 80)
    return absl::FailedPreconditionError("the device has no tensor cores");
  for (const View* view : {&p.from[0], &p.from[1], &p.from[2], &p.to}) {
    if (view->type != DataType::kFloat16)
      return absl::FailedPreconditionError("it takes only float16");
  }
  if (RunOf(p) < 2 || p.depth > kLongestRow || p.width > kLongestRow) {
    return absl::FailedPreconditionError(absl::StrCat(
        "a head must have an even number of elements, up to ", kLongestRow));
  }
  std::vector<Plan> plans;
  for (const Form& form : kForms) {
    if (form.wgmma && device.ptx_target != 90) continue;
    const Sizes sizes = SizesOf(p, form);
    // Short steps are only for large heads, which leave no room for long ones.
    if (sizes.local_bytes > UsableLocalBytes(device) ||
        std::min(sizes.registers, 255) * 32 * form.warps > kUnitRegisters ||
        (form.keys == 64 && sizes.columns > 128) ||
        (form.keys == 32 && sizes.depth + sizes.columns <= 128) ||
        (form.keys == 16 && !plans.empty())) {
      continue;
    }
    ASSIGN_OR_RETURN(Dispatch dispatch, TensorCoreKernel(p, form, device));
    plans.push_back(
        PlanOf(p,
               absl::StrCat(form.wgmma ? "wgmma, " : "mma, ", 16 * form.warps,
                            " queries by ", form.keys, " keys"),
               std::move(dispatch), kPeakRatio * device.speed.flops_per_us));
  }
  if (plans.empty())
    return absl::FailedPreconditionError(
        "a head is too large for local memory");
  return plans;
}

}  // namespace convd
