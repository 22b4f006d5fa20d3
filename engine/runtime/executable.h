// A plan with its kernels compiled: all that the device thread needs to run it.
#ifndef CONVD_ENGINE_RUNTIME_EXECUTABLE_H_
#define CONVD_ENGINE_RUNTIME_EXECUTABLE_H_

#include <memory>
#include <string>
#include <vector>

#include "engine/megakernel/megakernel.h"
#include "engine/plan/memory.h"
#include "engine/plan/plan.h"
#include "engine/runtime/kernel_cache.h"
#include "graph/model.h"

namespace convd {

struct CompiledMegakernel : Megakernel {
  std::shared_ptr<DeviceKernel> kernel;
  size_t ptx_bytes = 0;
};

struct CompiledProgram {
  Program program;
  ScratchLayout scratch;
  // By step; empty for a copy.
  std::vector<std::shared_ptr<DeviceKernel>> kernels;
  std::vector<std::vector<int32_t>> arguments;
  // Each stands for its steps, wherever a schedule has all of them in order.
  std::vector<CompiledMegakernel> megakernels;
};

struct CompiledPreparation : CompiledProgram {
  // Covers the constants' digests and every step with its arguments.
  std::string key;
};

struct Executable : CompiledProgram {
  std::vector<CompiledPreparation> preparations;

  // About how much host memory it takes, without the kernels that are shared.
  int64_t HostBytes() const;
};

void StartCompiling(const Plan& plan, KernelCache& kernels);

// Waits for the compiler. `model` may be null if nothing is prepared.
absl::StatusOr<std::shared_ptr<const Executable>> Compile(const Plan& plan,
                                                          const Model* model,
                                                          KernelCache& kernels);

// The same with megakernels for the steps that are `wanted`: see JoinSteps.
absl::StatusOr<std::shared_ptr<const Executable>> WithMegakernels(
    const Executable& separate, const std::vector<bool>& wanted,
    const DeviceInfo& device, KernelCache& kernels);

}  // namespace convd

#endif  // CONVD_ENGINE_RUNTIME_EXECUTABLE_H_
