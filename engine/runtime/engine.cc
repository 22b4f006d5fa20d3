#include "engine/runtime/engine.h"

#include <algorithm>
#include <mutex>
#include <optional>
#include <utility>

#include "common/status_macros.h"
#include "engine/algorithms/permute/permute.h"
#include "engine/plan/verify.h"
#include "engine/runtime/device_check.h"
#include "engine/runtime/explain.h"
#include "engine/runtime/plan_cache.h"
#include "engine/runtime/stage_runner.h"
#include "engine/runtime/timing.h"
#include "spdlog/spdlog.h"

namespace convd {
namespace {

using SharedRequest = std::shared_ptr<const RunRequest>;

constexpr int kProfileSamples = 7;
constexpr double kProfileBatchUs = 2000;

std::filesystem::path Subfolder(const std::filesystem::path& folder,
                                std::string_view name) {
  return folder.empty() ? folder : folder / name;
}

// The whole plan, then each step, then a last pass for the outputs.
Stopwatch ProfileOf(const Program& program) {
  const int steps = static_cast<int>(program.steps.size());
  Stopwatch stopwatch(program);
  stopwatch.Measure(0, steps, kProfileSamples, kProfileBatchUs);
  for (int step = 0; step < steps; ++step) {
    stopwatch.Measure(step, step + 1, 1, kProfileBatchUs / 4);
  }
  stopwatch.Run(0, steps);
  return stopwatch;
}

Profile ReadProfile(const CachedPlan& entry,
                    std::span<const int64_t> timestamps) {
  const Program& program = entry.executable->program;
  const std::vector<double> us = ProfileOf(program).Read(timestamps);
  Profile profile{.device_us = us[0], .floor_us = entry.floor_us};
  for (size_t step = 0; step < program.steps.size(); ++step) {
    profile.kernels.push_back(
        {std::string(NameOf(program.steps[step])), us[step + 1]});
  }
  return profile;
}

class EngineImpl final : public Engine {
 public:
  EngineImpl(std::shared_ptr<Device> device, const EngineOptions& options)
      : device_(std::move(device)),
        kernels_(*device_, Subfolder(options.cache_dir, "kernels"),
                 options.disk_cache_bytes, options.compile_elsewhere),
        table_(device_info(), Subfolder(options.cache_dir, "tuning")),
        executor_(*device_, {.weight_cache_bytes = options.weight_cache_bytes,
                             .idle_bytes = options.memory_bytes / 4,
                             .active_bytes = options.memory_bytes / 2,
                             .limit_bytes = options.memory_bytes}),
        checker_(device_info(), kernels_, executor_,
                 Subfolder(options.cache_dir, "dropped")),
        planner_(AllAlgorithms(), device_info(),
                 {options.weight_cache_bytes, options.memory_bytes / 4},
                 &checker_.blocklist()),
        lean_planner_(AllAlgorithms(), device_info(), {0, 0},
                      &checker_.blocklist()),
        plans_(planner_, kernels_, table_, executor_, checker_,
               {.improve = options.idle_tuning, .join = true}) {}
  EngineImpl(const EngineImpl&) = delete;
  EngineImpl& operator=(const EngineImpl&) = delete;

  ~EngineImpl() override {
    kernels_.Stop();
    executor_.Stop();
  }

  const DeviceInfo& device_info() const override { return device_->info(); }

  EngineCounters counters() const override {
    const WeightCache& weights = executor_.weights();
    return {.runs = runs_,
            .compiles = kernels_.compiles(),
            .allocations = executor_.memory().allocations(),
            .preparations = weights.preparations(),
            .weight_cache_hits = weights.hits(),
            .weight_cache_evictions = weights.evictions(),
            .weight_cache_bytes = weights.bytes(),
            .device_bytes = executor_.memory().bytes(),
            .tunings = plans_.tunings()};
  }

  EngineStalls stalls() const override {
    return {.device_seconds = executor_.Stall().count(),
            .compiler_seconds = kernels_.Stall().count()};
  }

  absl::StatusOr<std::shared_ptr<void>> Pin(
      std::span<std::byte> memory) override {
    return device_->Pin(memory);
  }

  absl::Status CheckDevice() override {
    return CheckSomePlan(planner_, checker_);
  }

  void Warm(std::shared_ptr<const Model> model,
            Callback<absl::Status> done) override {
    compiling_.Post([this, model = std::move(model), done = std::move(done)] {
      done(checker_.UntilNoneIsDropped([&]() -> absl::Status {
        ASSIGN_OR_RETURN(const Plan plan, WarmingPlan(model->graph, planner_,
                                                      kernels_, checker_));
        return CompileAndRun(plan, {.model = model});
      }));
    });
  }

  void Run(RunRequest request,
           Callback<absl::StatusOr<RunResult>> done) override {
    HasStages(request.model->graph)
        ? stages_.Run(std::move(request), std::move(done))
        : RunOnePlan(std::move(request), std::move(done));
  }

  void Forget(const Model& model) override {
    stages_.Forget(model);
    plans_.Forget(model);
    if (PlanCache* lean = lean_plans_in_use_) lean->Forget(model);
  }

  void Wake() override { executor_.Wake(); }

  void Explain(std::shared_ptr<const Graph> graph,
               std::vector<TensorDesc> inputs,
               Callback<absl::StatusOr<Explanation>> done) override {
    explaining_.Post([this, graph = std::move(graph),
                      inputs = std::move(inputs), done = std::move(done)] {
      const auto choice =
          Choose({*graph, inputs}, Goal::kExplain, planner_, table_, checker_);
      done(choice.ok() ? ExplainChoice(*graph, *choice, device_info())
                       : choice.status());
    });
  }

  void Permute(PermuteRequest request, Callback<absl::Status> done) override {
    compiling_.Post([this, request, done = std::move(done)] {
      // Only the size of the type matters.
      TensorDesc stack{*FindType(&TypeTraits::bytes, request.element_bytes),
                       {request.rows, request.channels, request.positions}};
      if (request.from == Layout::kNhwc)
        std::swap(stack.shape[1], stack.shape[2]);
      const Workload workload = PermuteProblem::Of(stack);
      done(checker_.UntilNoneIsDropped([&]() -> absl::Status {
        ASSIGN_OR_RETURN(const Ranking ranking, planner_.Rank(workload, ""));
        const Plan& plan = ranking.plans[0];
        RETURN_IF_ERROR(checker_.Check(workload, plan, false));
        return CompileAndRun(plan, {.inputs = {{request.input}},
                                    .outputs = {request.output},
                                    .schedule = OnePass(plan)});
      }));
    });
  }

 private:
  void RunOnePlan(RunRequest request,
                  Callback<absl::StatusOr<RunResult>> done) {
    // Each of its callbacks may have to run it again.
    const auto shared = std::make_shared<const RunRequest>(std::move(request));
    RunFrom(plans_, shared,
            [this, shared,
             done = std::move(done)](absl::StatusOr<RunResult> result) {
              absl::IsResourceExhausted(result.status()) && !shared->tune
                  ? RunFrom(LeanPlans(), shared, done)
                  : done(std::move(result));
            });
  }

  // Made on first use, because a plan cache has threads.
  PlanCache& LeanPlans() {
    std::call_once(lean_plans_made_, [this] {
      lean_plans_in_use_ =
          &lean_plans_.emplace(lean_planner_, kernels_, table_, executor_,
                               checker_, PlanCache::Options());
    });
    return *lean_plans_;
  }

  void RunFrom(PlanCache& plans, const SharedRequest& request,
               Callback<absl::StatusOr<RunResult>> done) {
    PlanCache::Query query{.model = request->model,
                           .no_interim = request->profile,
                           .tune = request->tune,
                           .cancelled = request->cancelled,
                           .sized_by_data = request->sized_by_data};
    for (const InputTensor& input : request->inputs) {
      query.inputs.push_back(input.desc);
    }
    plans.Find(std::move(query),
               [this, &plans, request, done = std::move(done)](
                   const absl::StatusOr<PlanCache::Entry>& entry) {
                 entry.ok() ? Submit(plans, request, *entry, done)
                            : done(entry.status());
               });
  }

  absl::Status CompileAndRun(const Plan& plan, Job job) {
    ASSIGN_OR_RETURN(job.executable, Compile(plan, job.model.get(), kernels_));
    return executor_.SubmitAndWait(std::move(job)).status();
  }

  void Submit(PlanCache& plans, const SharedRequest& request,
              const PlanCache::Entry& entry,
              const Callback<absl::StatusOr<RunResult>>& done) {
    const Program& program = entry->executable->program;
    Job job{.executable = entry->executable,
            .model = request->model,
            .outputs = request->outputs,
            .schedule = request->profile ? ProfileOf(program).schedule()
                                         : OnePass(program),
            .cancelled = request->cancelled,
            .times = std::make_shared<JobTimes>(),
            .device_outputs = request->device_outputs};
    for (const InputTensor& input : request->inputs) {
      job.inputs.push_back(input.pieces);
      job.device_inputs.push_back(input.on_device);
    }
    job.done = [this, &plans, request, entry, done,
                times = job.times](const JobResult& timestamps) {
      if (absl::IsAborted(checker_.DropIfRefused(timestamps.status()))) {
        return RunFrom(plans, request, done);
      }
      if (!timestamps.ok()) return done(timestamps.status());
      ++runs_;
      RunResult result{.algorithms = entry->algorithms,
                       .device_seconds = times->device_seconds,
                       .transfer_seconds = times->transfer_seconds};
      if (!timestamps->empty())
        result.profile = ReadProfile(*entry, *timestamps);
      done(std::move(result));
    };
    executor_.Submit(std::move(job));
  }

  const std::shared_ptr<Device> device_;
  std::atomic<int64_t> runs_ = 0;
  StageRunner stages_{*device_, std::bind_front(&EngineImpl::RunOnePlan, this),
                      [this] { return executor_.NewDeviceTensor(); }};
  KernelCache kernels_;
  TuningTable table_;
  Executor executor_;
  Checker checker_;
  const Planner planner_;
  const Planner lean_planner_;
  std::once_flag lean_plans_made_;
  std::optional<PlanCache> lean_plans_;
  std::atomic<PlanCache*> lean_plans_in_use_ = nullptr;
  PlanCache plans_;
  WorkerPool compiling_{4};
  WorkerPool explaining_{1};
};

}  // namespace

std::unique_ptr<Engine> Engine::Create(std::shared_ptr<Device> device,
                                       EngineOptions options) {
  const DeviceInfo& info = device->info();
  if (options.memory_bytes == 0) options.memory_bytes = info.memory_bytes;
  if (options.memory_bytes > info.memory_bytes && !info.memory_is_assumed) {
    spdlog::warn("--device-memory-bytes is {} MiB, and {} has only {} MiB",
                 options.memory_bytes >> 20, info.name,
                 info.memory_bytes >> 20);
    options.memory_bytes = info.memory_bytes;
  }
  if (options.weight_cache_bytes == 0) {
    options.weight_cache_bytes = options.memory_bytes / 4;
  }
  return std::make_unique<EngineImpl>(std::move(device), options);
}

}  // namespace convd
