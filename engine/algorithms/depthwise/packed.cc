#include "engine/algorithms/depthwise/packed.h"

#include <utility>

#include "absl/strings/str_cat.h"
#include "engine/algorithms/depthwise/planar.h"

namespace convd {
namespace {

constexpr int kGroupSize = 128;
constexpr int kPtxBytesTarget = 75;  // See shaders/lib/ptx_bytes.h.

bool Suits(const Problem& p) {
  return p.quantization && p.weight_type == DataType::kInt8 &&
         p.zero_point_count == 0 && IsFlat(p) && p.filter == Dims{1, 3, 3} &&
         p.upsample == kOnes && p.dilation == kOnes &&
         p.stride[kHeight] == p.stride[kWidth] && p.stride[kWidth] <= 2 &&
         p.in_channels == 1 && p.out_channels == 1 && AlignedQuads(p, p.groups);
}

PreparedWeights PreparePacked(const Problem& problem, Plan& plan) {
  const int64_t words = 3 * problem.groups;
  Dispatch pack =
      PrepareDispatch({"prepare/raw.h", "depthwise/pack_bytes.kernel"}, words);
  AddRawWeights(pack, problem);
  pack.Divisor("CHANNELS", problem.groups).Write("dst", kOutputBuffer);
  Program preparation = StartPreparation(problem, 4 * words);
  preparation.steps.emplace_back(std::move(pack));
  return FinishPreparation(std::move(preparation), problem, {1, problem.groups},
                           plan);
}

Plan PlanOf(const Problem& problem, const DeviceInfo& device, int height) {
  const auto stride = static_cast<int>(problem.stride[kWidth]);
  const int width = 2 / stride;
  Plan plan =
      StartPlan(problem, device, absl::StrCat("packed ", height, "x", width));
  plan.universal = true;
  const PreparedWeights weights = PreparePacked(problem, plan);
  const Dims grid = BoxesIn(problem.output, {1, height, width});
  const int64_t patches = problem.batch * Volume(grid);
  Dispatch kernel = StartKernel(
      problem, kGroupSize, CeilDiv(patches * weights.runs.quads(), kGroupSize));
  const bool native = device.ptx_target >= kPtxBytesTarget;
  if (native) {
    kernel.ptx_target = kPtxBytesTarget;
    kernel.files.emplace_back("lib/ptx_bytes.h");
  }
  AddInput(kernel, problem, true);
  AddEpilogue(kernel, problem, {weights});
  kernel.files.emplace_back("depthwise/packed.kernel");
  kernel.Define("ITEM_H", height)
      .Define("ITEM_W", width)
      .Define("FORM_STRIDE", stride)
      .Int("PATCHES", patches)
      .Divisor("PATCHES_H", grid[kHeight])
      .Divisor("PATCHES_W", grid[kWidth]);

  const int rows = (height - 1) * stride + 3;
  const int quads = height * width;
  kernel.loop_iterations = 100 + rows + 6 * quads;
  kernel.estimated_us = EstimateUs(
      kernel,
      {.instructions = 100.0 + 30 * rows + (native ? 50 : 250) * quads,
       .round_trips = 3,
       .registers = 4 * rows + 48,
       .bytes = TensorBytes(problem)},
      device);
  plan.steps.emplace_back(std::move(kernel));
  return plan;
}

}  // namespace

void AddPackedPlans(const Problem& problem, const DeviceInfo& device,
                    std::vector<Plan>& plans) {
  // A CPU would compile the unrolled patch for seconds.
  if (!device.is_gpu || !Suits(problem)) return;
  // Many networks' images are multiples of 7.
  for (const int height : {2, 4, 7})
    plans.push_back(PlanOf(problem, device, height));
}

}  // namespace convd
