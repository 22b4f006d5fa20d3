// Runs a graph whose sizes depend on its data, one stage after another: see
// graph/stages.h. Each stage is a model of its own to the rest of the engine.
// Tensors pass from stage to stage on the device, and only sizes come back.
//
// A stage starts on the thread that ended the one before it. Thread-safe.
#ifndef CONVD_ENGINE_RUNTIME_STAGE_RUNNER_H_
#define CONVD_ENGINE_RUNTIME_STAGE_RUNNER_H_

#include <functional>
#include <map>
#include <memory>
#include <string>
#include <vector>

#include "common/lru_map.h"
#include "common/mutex.h"
#include "engine/runtime/engine.h"
#include "graph/stages.h"

namespace convd {

class StageRunner {
 public:
  using Done = Callback<absl::StatusOr<RunResult>>;
  using RunStage = std::function<void(RunRequest request, Done done)>;
  using NewTensor = std::function<std::shared_ptr<DeviceTensor>()>;

  StageRunner(Device& device, RunStage run_stage, NewTensor new_tensor)
      : device_(device),
        run_stage_(std::move(run_stage)),
        new_tensor_(std::move(new_tensor)) {}

  void Run(RunRequest request, Done done);
  void Forget(const Model& model);

 private:
  struct StageModel;
  struct Progress;
  struct SizeBuffer;
  using Stages = std::shared_ptr<const std::vector<StageModel>>;

  Stages StagesOf(const Model& model);
  // Those of the stage's `outputs`, and then of what it has `measured`.
  absl::StatusOr<std::vector<TensorDesc>> ResultsOf(
      const StageModel& stage, const std::vector<TensorDesc>& inputs);
  // Host memory for `count` sizes, which is reused once it is dropped.
  std::shared_ptr<int64_t> BorrowSizes(size_t count);
  absl::StatusOr<RunRequest> NextRequest(Progress& progress);
  void Advance(const std::shared_ptr<Progress>& progress);

  Device& device_;
  const RunStage run_stage_;
  const NewTensor new_tensor_;

  Mutex mutex_;
  std::map<std::string, Stages> stages_ ABSL_GUARDED_BY(mutex_);  // By model.
  LruMap<std::vector<TensorDesc>> results_ ABSL_GUARDED_BY(mutex_);
  std::vector<std::shared_ptr<SizeBuffer>> idle_sizes_ ABSL_GUARDED_BY(mutex_);
};

}  // namespace convd

#endif  // CONVD_ENGINE_RUNTIME_STAGE_RUNNER_H_
