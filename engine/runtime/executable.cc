#include "engine/runtime/executable.h"

#include <algorithm>

#include "common/sha256.h"
#include "common/status_macros.h"

namespace convd {
namespace {

absl::Status CompileInto(CompiledProgram& compiled, const Program& program,
                         KernelCache& kernels) {
  compiled.program = program;
  compiled.scratch = LayOutScratch(program);
  for (const Step& step : program.steps) {
    auto& kernel = compiled.kernels.emplace_back();
    auto& arguments = compiled.arguments.emplace_back();
    if (const auto* dispatch = std::get_if<Dispatch>(&step)) {
      ASSIGN_OR_RETURN(kernel, kernels.Get(*dispatch).get());
      arguments = dispatch->Arguments();
    }
  }
  return absl::OkStatus();
}

}  // namespace

void StartCompiling(const Plan& plan, KernelCache& kernels) {
  for (const Dispatch* dispatch : DispatchesOf(plan)) kernels.Get(*dispatch);
}

bool IsCompiled(const Plan& plan, KernelCache& kernels) {
  return std::ranges::all_of(DispatchesOf(plan), [&](const Dispatch* dispatch) {
    return kernels.IsReady(*dispatch);
  });
}

absl::StatusOr<std::shared_ptr<const Executable>> Compile(
    const Plan& plan, const Model* model, KernelCache& kernels) {
  StartCompiling(plan, kernels);
  auto executable = std::make_shared<Executable>();
  RETURN_IF_ERROR(CompileInto(*executable, plan, kernels));
  for (const Program& program : plan.preparations) {
    CompiledPreparation& preparation = executable->preparations.emplace_back();
    RETURN_IF_ERROR(CompileInto(preparation, program, kernels));
    std::string identity = ToString(program);
    for (const Buffer& buffer : program.buffers) {
      if (buffer.role == Role::kConstant) {
        identity += model->constants[buffer.index][buffer.slot]->digest;
      }
    }
    preparation.key = Sha256Hex(identity);
  }
  return executable;
}

}  // namespace convd
