#include "engine/algorithms/tensor_core/stem.h"

#include <numeric>
#include <utility>

#include "absl/strings/str_cat.h"
#include "engine/algorithms/parts/cost.h"
#include "engine/algorithms/tensor_core/gemm_kernel.h"

namespace convd::tensor_core {

void AddStemPlans(const Plan& base, const Problem& problem,
                  const Operands& operands, const DeviceInfo& device,
                  std::vector<Plan>& plans) {
  if (device.ptx_target != 90) return;
  // Every row of the input is a whole number of loads, and so is a stride.
  const int64_t unit =
      std::gcd(4 / SizeOf(problem.type),
               std::gcd(problem.input[kWidth], problem.stride[kWidth]) *
                   problem.in_channels);
  const int64_t skew =
      (-problem.pad[kWidth] * problem.in_channels) & (unit - 1);
  for (const int columns : {32, 64, 96}) {
    if (columns > operands.columns_padded) break;
    const Tile tile = {Instruction::kWgmma, 128, columns, 4, 1, 0};
    Plan& plan = plans.emplace_back(base);
    plan.variant = absl::StrCat("stem ", tile.rows, "x", columns);
    Dispatch kernel = GemmKernel(plan, problem, operands, tile, 1);
    kernel.registers = RegistersOf(tile, operands, false);
    kernel.Define("STAGES", operands.steps)
        .Define("FORM_D", problem.filter[kDepth])
        .Define("FORM_H", problem.filter[kHeight])
        .Define("FORM_W", problem.filter[kWidth])
        .Define("CHANNELS", problem.in_channels)
        .Define("UNIT", unit)
        .Define("SKEW", skew)
        .Local("stages", (operands.steps * tile.stage_bytes(1) + 1024) / 16, 4);
    // A load takes the cache several cycles.
    const int64_t instructions =
        150 + 10 * problem.terms() / unit + 6 * columns;
    kernel.estimated_us =
        convd::EstimateUs(kernel,
                          {.instructions = static_cast<double>(instructions),
                           .round_trips = 3,
                           .registers = kernel.registers,
                           .bytes = TensorBytes(problem)},
                          device);
    plan.steps.emplace_back(std::move(kernel));
  }
}

}  // namespace convd::tensor_core
