#include "engine/algorithms/tensor_core/tensor_core.h"

#include <utility>

#include "absl/strings/str_cat.h"
#include "engine/algorithms/tensor_core/gemm_kernel.h"
#include "engine/algorithms/tensor_core/persistent.h"
#include "engine/algorithms/tensor_core/small.h"
#include "engine/algorithms/tensor_core/stem.h"

namespace convd {
namespace tensor_core {
namespace {

// Folding doubles the registers for sums.
constexpr int kMaxFoldedSums = 96;
constexpr int kOtherRegisters = 28;

absl::Status CheckSupport(const Problem& problem, const DeviceInfo& device) {
  if (device.ptx_target < 80) {
    return absl::FailedPreconditionError("the device has no tensor cores");
  }
  if (problem.type == DataType::kFloat16 &&
      problem.weight_type != problem.type) {
    return absl::FailedPreconditionError("float16 input needs float16 weights");
  }
  if (problem.zero_point_count > 0) {
    return absl::FailedPreconditionError("the weights have a zero point");
  }
  return absl::OkStatus();
}

// Appends the plans that end in shaders/tensor_core/gemm.kernel.
void AddStagedPlans(const Plan& base, const Problem& problem,
                    const Operands& operands, const DeviceInfo& device,
                    std::vector<Plan>& plans) {
  const int64_t fewest = FewestSplits(operands);
  for (const Tile& tile : TilesFor(operands)) {
    const bool wgmma = tile.instruction == Instruction::kWgmma;
    if (tile.ptx_target() == 90 && device.ptx_target != 90) continue;
    if (tile.weight_rows() >= 2 * operands.columns_padded) continue;
    for (const Split split :
         SplitsFor(operands.steps, fewest, TileCount(operands, tile), device)) {
      const int64_t groups = TileCount(operands, tile) * split.splits;
      if (tile.groups_k > 1 && (groups > device.speed.compute_units ||
                                split.steps_each() < tile.groups_k)) {
        continue;
      }
      const int fold_steps = FoldSteps(operands, split.steps_each());
      if (fold_steps > 0 &&
          (tile.sums() > kMaxFoldedSums ||
           (2 * tile.sums() + kOtherRegisters) * tile.group_size() >
               kUnitRegisters)) {
        continue;
      }
      Plan& plan = plans.emplace_back(base);
      plan.variant = absl::StrCat(tile.Name(), ", split ", split.splits);
      plan.universal = split.splits == fewest && tile.groups_k == 1;
      const int64_t local_bytes =
          tile.groups_k * tile.stages * tile.stage_bytes(operands.parts) +
          (wgmma ? 1024 : 0);
      Dispatch kernel = GemmKernel(plan, problem, operands, tile, split.splits);
      kernel.grain = split.splits;
      kernel.registers = RegistersOf(tile, operands, fold_steps > 0);
      kernel.Define("STAGES", tile.stages)
          .Define("GROUPS_K", tile.groups_k)
          .Define("FOLD_STEPS", fold_steps)
          .Int("K_CHUNKS", operands.view.taps() * operands.in_chunks)
          .Int("SPLIT_STEPS", split.steps_each())
          .Local("stages", local_bytes / 16, 4);
      kernel.estimated_us = EstimateUs(problem, operands, tile, kernel, split,
                                       fold_steps > 0, device);
      plan.steps.emplace_back(std::move(kernel));
    }
  }
}

Candidates CandidatesIn(const std::vector<Form>& forms, const Problem& problem,
                        const DeviceInfo& device) {
  if (absl::Status status = CheckSupport(problem, device); !status.ok()) {
    return status;
  }
  std::vector<Plan> plans;
  for (const Form form : forms) {
    Plan base = StartPlan(problem, device, "");
    const Operands operands = AddOperands(base, problem, form, device);
    base.arithmetic_us /= PeakRatio(operands);
    if (FewestSplits(operands) > kMaxSplits) {
      return absl::FailedPreconditionError("its sums are too long");
    }
    if (form == Form::kStem) {
      AddStemPlans(base, problem, operands, device, plans);
      continue;
    }
    if (form == Form::kSmall) {
      AddSmallPlans(base, problem, operands, device, plans);
      continue;
    }
    if (form != Form::kByPlane && form != Form::kWide)
      AddStagedPlans(base, problem, operands, device, plans);
    AddPersistentPlans(base, problem, operands, device, plans);
  }
  return plans;
}

}  // namespace
}  // namespace tensor_core

Candidates TensorCoreCandidates(const Problem& problem,
                                const DeviceInfo& device) {
  return tensor_core::CandidatesIn(tensor_core::FormsOf(problem), problem,
                                   device);
}

Candidates UnscaledTensorCoreCandidates(const Problem& problem,
                                        const DeviceInfo& device) {
  std::vector<tensor_core::Form> forms = tensor_core::FormsOf(problem);
  std::erase(forms, tensor_core::Form::kScaled);
  return tensor_core::CandidatesIn(forms, problem, device);
}

}  // namespace convd
