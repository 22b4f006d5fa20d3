#include "engine/runtime/executable.h"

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

template <typename T>
size_t BytesOf(const std::vector<T>& items) {
  return items.capacity() * sizeof(T);
}

size_t HostBytesOf(const CompiledProgram& compiled) {
  const Program& program = compiled.program;
  size_t bytes = sizeof(compiled) + BytesOf(program.buffers) +
                 BytesOf(program.steps) + BytesOf(compiled.kernels) +
                 BytesOf(compiled.arguments);
  for (const auto& arguments : compiled.arguments) bytes += BytesOf(arguments);
  for (const Step& step : program.steps) {
    if (const auto* dispatch = std::get_if<Dispatch>(&step)) {
      bytes += BytesOf(dispatch->files) + BytesOf(dispatch->parameters) +
               BytesOf(dispatch->bindings) + BytesOf(dispatch->locals);
    }
  }
  return bytes;
}

}  // namespace

int64_t Executable::HostBytes() const {
  size_t bytes = HostBytesOf(*this);
  for (const CompiledPreparation& preparation : preparations)
    bytes += HostBytesOf(preparation);
  return static_cast<int64_t>(bytes);
}

void StartCompiling(const Plan& plan, KernelCache& kernels) {
  for (const Dispatch* dispatch : DispatchesOf(plan)) kernels.Get(*dispatch);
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
