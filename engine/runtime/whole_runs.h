// Runs a model's whole plan on made-up inputs, to check and time megakernels.
#ifndef CONVD_ENGINE_RUNTIME_WHOLE_RUNS_H_
#define CONVD_ENGINE_RUNTIME_WHOLE_RUNS_H_

#include <memory>
#include <span>
#include <vector>

#include "engine/runtime/executor.h"

namespace convd {

// Its methods wait for the device.
class WholeRuns {
 public:
  WholeRuns(std::shared_ptr<const Model> model,
            std::span<const TensorDesc> inputs, Executor& executor)
      : model_(std::move(model)), inputs_(inputs), executor_(executor) {}

  // INTERNAL unless the two give the same outputs.
  absl::Status CheckSameBits(const std::shared_ptr<const Executable>& joined,
                             const std::shared_ptr<const Executable>& separate);
  // In microseconds.
  absl::StatusOr<double> Time(
      const std::shared_ptr<const Executable>& executable);

 private:
  using Tensors = std::vector<std::vector<std::byte>>;

  Tensors RandomInputs(int seed) const;
  // Gives `outputs` their sizes.
  JobResult Run(const std::shared_ptr<const Executable>& executable,
                Schedule schedule, const Tensors& inputs, Tensors& outputs);

  const std::shared_ptr<const Model> model_;
  const std::span<const TensorDesc> inputs_;
  Executor& executor_;
};

}  // namespace convd

#endif  // CONVD_ENGINE_RUNTIME_WHOLE_RUNS_H_
