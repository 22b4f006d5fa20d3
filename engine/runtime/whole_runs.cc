#include "engine/runtime/whole_runs.h"

#include <cmath>
#include <random>
#include <utility>

#include "common/status_macros.h"
#include "engine/check/host_values.h"
#include "engine/runtime/timing.h"

namespace convd {
namespace {

// Inputs repeat after this many elements. It is a prime, so no two rows are
// alike.
constexpr size_t kPeriod = 65521;
constexpr int kSamples = 3;
constexpr double kBatchUs = 2000;

}  // namespace

// Floats from 0 to 1 and integers up to 1 suit roots, masks and indices alike.
// Bytes are pixels, which need a wide range.
WholeRuns::Tensors WholeRuns::RandomInputs(int seed) const {
  std::mt19937 random(seed);
  std::uniform_real_distribution<double> uniform;
  Tensors tensors;
  for (const TensorDesc& input : inputs_) {
    std::vector<double> values(kPeriod);
    const double end = IsQuantized(input.type) ? 128 : 2;
    for (double& value : values) {
      value = uniform(random);
      if (!IsFloat(input.type)) value = std::floor(value * end);
    }
    const std::vector<std::byte> period = Encode(values, input.type);
    std::vector<std::byte>& tensor = tensors.emplace_back();
    while (std::ssize(tensor) < input.bytes())
      tensor.insert(tensor.end(), period.begin(), period.end());
    tensor.resize(input.bytes());
  }
  return tensors;
}

JobResult WholeRuns::Run(const std::shared_ptr<const Executable>& executable,
                         Schedule schedule, const Tensors& inputs,
                         Tensors& outputs) {
  Job job{.executable = executable,
          .model = model_,
          .schedule = std::move(schedule)};
  for (const auto& input : inputs) job.inputs.push_back({input});
  for (const Buffer& buffer : executable->program.buffers) {
    if (buffer.role != Role::kOutput) continue;
    outputs.resize(std::max<size_t>(outputs.size(), buffer.index + 1));
    outputs[buffer.index].resize(buffer.bytes);
  }
  job.outputs.assign(outputs.begin(), outputs.end());
  return executor_.SubmitAndWait(std::move(job));
}

absl::Status WholeRuns::CheckSameBits(
    const std::shared_ptr<const Executable>& joined,
    const std::shared_ptr<const Executable>& separate) {
  // The megakernels go first, and with other inputs each time. So a step that
  // started too early would find another run's values in the pooled buffers.
  for (const int seed : {1, 2}) {
    const Tensors inputs = RandomInputs(seed);
    Tensors actual;
    Tensors expected;
    RETURN_IF_ERROR(
        Run(joined, OnePass(joined->program), inputs, actual).status());
    RETURN_IF_ERROR(
        Run(separate, OnePass(separate->program), inputs, expected).status());
    if (actual != expected)
      return absl::InternalError("a megakernel's result differs");
  }
  return absl::OkStatus();
}

absl::StatusOr<double> WholeRuns::Time(
    const std::shared_ptr<const Executable>& executable) {
  Stopwatch stopwatch(executable->program);
  stopwatch.Measure(0, static_cast<int>(executable->program.steps.size()),
                    kSamples, kBatchUs);
  Tensors outputs;
  ASSIGN_OR_RETURN(const auto timestamps, Run(executable, stopwatch.schedule(),
                                              RandomInputs(0), outputs));
  return stopwatch.Read(timestamps)[0];
}

}  // namespace convd
