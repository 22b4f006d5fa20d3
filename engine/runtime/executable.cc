#include "engine/runtime/executable.h"

#include <future>
#include <utility>

#include "common/sha256.h"
#include "common/status_macros.h"
#include "engine/megakernel/link.h"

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
  // The driver keeps their text.
  for (const auto& joined : compiled.megakernels) bytes += joined.ptx_bytes;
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

absl::StatusOr<std::shared_ptr<const Executable>> WithMegakernels(
    const Executable& separate, const std::vector<bool>& wanted,
    const DeviceInfo& device, KernelCache& kernels) {
  auto joined = std::make_shared<Executable>(separate);
  Program& program = joined->program;
  const BufferId counters = program.Add({Role::kCounters, kCounterBytes});
  // A step that reused the memory of the step before it would wait for that
  // one.
  joined->scratch = LayOutScratch(program, 1);
  std::vector<std::future<KernelCache::Result>> compiling;
  for (Megakernel& megakernel :
       JoinSteps(program, joined->scratch, wanted, counters, device)) {
    std::vector<std::string_view> members;
    for (int step = megakernel.first_step; step < megakernel.end_step(); ++step)
      members.push_back(joined->kernels[step]->ptx());
    ASSIGN_OR_RETURN(std::string ptx,
                     LinkMegakernel(megakernel, program, members));
    joined->megakernels.push_back({std::move(megakernel), nullptr, ptx.size()});
    compiling.push_back(std::async(std::launch::async,
                                   &KernelCache::GetMegakernel, &kernels,
                                   std::move(ptx)));
  }
  for (size_t index = 0; index < compiling.size(); ++index) {
    ASSIGN_OR_RETURN(joined->megakernels[index].kernel, compiling[index].get());
  }
  return joined;
}

}  // namespace convd
