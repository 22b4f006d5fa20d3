#include "engine/algorithms/depthwise/planar.h"

#include <array>
#include <utility>

#include "absl/strings/str_cat.h"
#include "engine/algorithms/parts/patch.h"

namespace convd {
namespace {

constexpr int kGroupSize = 128;
constexpr int64_t kMaxFilterHeight = 7;
// With fewer taps there is little reuse to gain over depthwise.kernel.
constexpr int64_t kMinTaps = 9;

// Many networks' images are multiples of 7.
constexpr auto kPatches = std::to_array<Patch>({{.height = 7, .width = 7},
                                                {.height = 4, .width = 7},
                                                {.height = 4, .width = 4},
                                                {.height = 4, .width = 8}});

Plan PlanOf(const Problem& problem, const DeviceInfo& device,
            const Patch& patch) {
  Plan plan = StartPlan(
      problem, device, absl::StrCat("planar ", patch.height, "x", patch.width));
  plan.universal = true;
  const PreparedWeights weights =
      PrepareInOrder(problem,
                     {{WeightAxis::kTap, 4},
                      {WeightAxis::kAllOut, problem.groups},
                      {WeightAxis::kTap, CeilDiv(problem.taps(), 4)}},
                     {problem.groups, 1}, plan);
  const Dims grid = BoxesIn(problem.output, {1, patch.height, patch.width});
  const int64_t patches = problem.batch * Volume(grid);
  Dispatch kernel = StartKernel(problem, kGroupSize,
                                CeilDiv(patches * problem.groups, kGroupSize));
  AddInput(kernel, problem, false);
  AddEpilogue(kernel, problem, {weights});
  kernel.files.emplace_back("depthwise/planar.kernel");
  kernel.Define("ITEM_H", patch.height)
      .Define("ITEM_W", patch.width)
      .Define("FORM_H", patch.form_height)
      .Define("FORM_W", patch.form_width)
      .Define("FORM_STRIDE", patch.form_stride)
      .Int("PATCHES", patches)
      .Divisor("PATCHES_H", grid[kHeight])
      .Divisor("PATCHES_W", grid[kWidth]);

  const int taps = patch.form_height * patch.form_width;
  const int cells = patch.span_height() * patch.span_width();
  kernel.loop_iterations = 100 + 2 * cells + patch.sums() * (2 * taps + 4);
  // The instructions for a load or a store, with its bounds and conversion.
  const int each_access = problem.type == DataType::kFloat16 ? 11 : 6;
  kernel.estimated_us = EstimateUs(
      kernel,
      {.instructions =
           static_cast<double>(100 + patch.sums() * taps +
                               (cells + 2 * patch.sums()) * each_access),
       .round_trips = 2 + patch.span_height() / 2.0,
       .registers = patch.sums() + taps + 2 * patch.span_width() + 24,
       .bytes = TensorBytes(problem)},
      device);
  plan.steps.emplace_back(std::move(kernel));
  return plan;
}

}  // namespace

bool IsFlat(const Problem& p) {
  return p.input[kDepth] == 1 && p.output[kDepth] == 1 &&
         p.filter[kDepth] == 1 && p.pad[kDepth] == 0;
}

bool FilterFitsRegisters(const Problem& p) {
  return IsFlat(p) && p.upsample == kOnes && p.layout == Layout::kNhwc &&
         p.scale_count == 0 && p.in_channels == 1 && p.out_channels == 1 &&
         HasTunedForm(p) && p.stride[kHeight] == p.stride[kWidth] &&
         p.dilation[kHeight] == 1 && p.filter[kHeight] <= kMaxFilterHeight &&
         p.taps() >= kMinTaps;
}

void AddPlanarPlans(const Problem& problem, const DeviceInfo& device,
                    std::vector<Plan>& plans) {
  // A CPU has few registers, and would compile the unrolled patch for seconds.
  if (!device.is_gpu || !FilterFitsRegisters(problem)) return;
  // GLSL would store each half of a word with atomics.
  if (device.backend == Backend::kGles && problem.type != DataType::kFloat32) {
    return;
  }
  for (Patch patch : kPatches) {
    patch.form_height = static_cast<int>(problem.filter[kHeight]);
    patch.form_width = static_cast<int>(problem.filter[kWidth]);
    patch.form_stride = static_cast<int>(problem.stride[kWidth]);
    plans.push_back(PlanOf(problem, device, patch));
  }
}

}  // namespace convd
