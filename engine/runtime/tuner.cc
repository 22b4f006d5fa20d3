#include "engine/runtime/tuner.h"

#include <algorithm>
#include <map>
#include <utility>

#include "common/status_macros.h"
#include "engine/plan/verify.h"
#include "engine/runtime/timing.h"
#include "engine/tuning/trial.h"
#include "spdlog/spdlog.h"

namespace convd {
namespace {

// The cost model is trusted to within this factor.
constexpr double kMaxEstimateRatio = 3;
// A CPU driver compiles for seconds, on the cores that requests need.
constexpr int kGpuTrials = 14;
constexpr int kCpuTrials = 3;
constexpr int kJoinedTrials = 6;          // Each is assembled for its shape.
constexpr size_t kGpuOperatorTrials = 4;  // Each is compiled for its shape.
// A layer that takes fewer launches' time than this gains nothing from being
// compiled for its shape.
constexpr double kLeastSpecializedLaunches = 2.5;
// The fastest plan of another kernel is specialized too, if it takes less than
// this many times the winner's time.
constexpr double kRunnerUpRatio = 1.3;
constexpr int kSamples = 3;
constexpr double kBatchUs = 400;
// A plan is timed in a megakernel that runs it this many times.
constexpr int kJoinedRuns = 16;

bool IsPlain(const Step& step) {
  const auto* dispatch = std::get_if<Dispatch>(&step);
  return dispatch == nullptr ||
         (dispatch->ptx_target == 0 && dispatch->guarded_us == 0);
}

}  // namespace

Plan Tuner::Timed::plan() const {
  Plan plan = *generic;
  if (specialized) plan.Specialize();
  return plan;
}

absl::StatusOr<Job> Tuner::JobFor(Plan trial) {
  trial.UseConstantsOf(subject_.node);
  SliceGrids(trial, device_);
  RETURN_IF_ERROR(Verify(trial, device_));
  Job job{.model = subject_.model};
  ASSIGN_OR_RETURN(job.executable,
                   Compile(trial, subject_.model.get(), kernels_));
  RETURN_IF_ERROR(pace_());
  return job;
}

absl::StatusOr<std::vector<double>> Tuner::Time(const Plan& candidate,
                                                bool each_step) {
  ASSIGN_OR_RETURN(Job job, JobFor(TimingTrial(subject_.workload, candidate)));
  const Program& program = job.executable->program;
  const int end = static_cast<int>(program.steps.size());
  const int first = end - static_cast<int>(candidate.steps.size());
  Stopwatch stopwatch(program);
  stopwatch.Run(0, first);
  stopwatch.Measure(first, end, kSamples, kBatchUs);
  for (int step = first; each_step && step < end; ++step) {
    stopwatch.Measure(step, step + 1, 1, kBatchUs);
  }
  job.schedule = stopwatch.schedule();
  ASSIGN_OR_RETURN(const auto timestamps, executor_.SubmitAndWait(job));
  return stopwatch.Read(timestamps);
}

absl::StatusOr<double> Tuner::TimeJoined(const Plan& candidate) {
  Plan trial = TimingTrial(subject_.workload, candidate);
  const auto first =
      static_cast<int>(trial.steps.size() - candidate.steps.size());
  const std::vector<Step> once(trial.steps.begin() + first, trial.steps.end());
  for (int run = 1; run < kJoinedRuns; ++run)
    trial.steps.insert(trial.steps.end(), once.begin(), once.end());
  const auto end = static_cast<int>(trial.steps.size());
  ASSIGN_OR_RETURN(Job job, JobFor(std::move(trial)));
  std::vector<bool> wanted(first, false);
  wanted.resize(end, true);
  ASSIGN_OR_RETURN(job.executable,
                   WithMegakernels(*job.executable, wanted, device_, kernels_));
  Stopwatch stopwatch(job.executable->program);
  stopwatch.Run(0, first);
  stopwatch.Measure(first, end, kSamples, kBatchUs);
  job.schedule = stopwatch.schedule();
  RETURN_IF_ERROR(pace_());
  ASSIGN_OR_RETURN(const auto timestamps, executor_.SubmitAndWait(job));
  return stopwatch.Read(timestamps)[0] / kJoinedRuns;
}

absl::StatusOr<const Plan*> Tuner::ReferenceFor(
    const Plan& candidate, std::span<const Plan> references) {
  for (const Plan& plan : references) {
    if (plan.algorithm == candidate.algorithm ||
        !std::ranges::all_of(plan.steps, IsPlain))
      continue;
    absl::Status status = checker_.Check(subject_.workload, plan, false);
    if (status.ok()) return &plan;
    if (!absl::IsAborted(status)) return status;
  }
  return nullptr;
}

absl::StatusOr<bool> Tuner::Agrees(const Plan& candidate,
                                   std::span<const Plan> references) {
  ASSIGN_OR_RETURN(const Plan* reference, ReferenceFor(candidate, references));
  if (reference == nullptr) return false;
  ASSIGN_OR_RETURN(Job job, JobFor(CheckingTrial(*subject_.workload.layer(),
                                                 candidate, *reference)));
  const Program& program = job.executable->program;
  std::vector<float> result(program.BytesOf(Role::kOutput) / sizeof(float));
  job.outputs = {std::as_writable_bytes(std::span(result))};
  job.schedule = OnePass(program);
  RETURN_IF_ERROR(executor_.SubmitAndWait(job).status());
  return TrialPassed(*subject_.workload.layer(), result);
}

absl::StatusOr<double> Tuner::CheckAndTime(const Timed& trial) {
  RETURN_IF_ERROR(pace_());
  RETURN_IF_ERROR(
      checker_.Check(subject_.workload, *trial.generic, trial.specialized));
  if (subject_.joined) return TimeJoined(trial.plan());
  const auto us = Time(trial.plan(), false);
  RETURN_IF_ERROR(checker_.DropIfRefused(us.status()));
  return us->front();
}

absl::Status Tuner::TimeAll(std::vector<Timed> trials,
                            std::vector<Timed>& timed) {
  RETURN_IF_ERROR(pace_());
  for (const Timed& trial : trials) StartCompiling(trial.plan(), kernels_);
  for (Timed& trial : trials) {
    const absl::StatusOr<double> us = CheckAndTime(trial);
    if (absl::IsCancelled(us.status())) return us.status();
    if (us.ok()) {
      trial.us = *us;
      timed.push_back(trial);
    } else if (!absl::IsAborted(us.status())) {  // The checker logs those.
      // It is no fault that a kernel cannot be joined.
      spdlog::log(subject_.joined ? spdlog::level::debug : spdlog::level::warn,
                  "tuning leaves out {} ({}): {}", trial.generic->algorithm,
                  trial.generic->variant, us.status().message());
    }
  }
  std::ranges::stable_sort(timed, {}, &Timed::us);
  return absl::OkStatus();
}

absl::StatusOr<Winner> Tuner::Tune(std::span<const Plan> candidates,
                                   std::span<const Plan> references,
                                   std::string_view favourite) {
  // On a GPU, every algorithm near the best gets a try.
  std::vector<Timed> trials;
  std::map<std::string, int> tried;
  const int most_alone = device_.is_gpu ? kGpuTrials : kCpuTrials;
  const int most_trials = subject_.joined ? kJoinedTrials : most_alone;
  for (const Plan& plan : candidates) {
    if (plan.estimated_us() >
        kMaxEstimateRatio * candidates[0].estimated_us()) {
      break;
    }
    if (subject_.joined && !CanJoin(plan, device_)) continue;
    const bool first = tried[plan.algorithm]++ == 0;
    if (std::ssize(trials) < most_trials || (first && device_.is_gpu) ||
        plan.variant == favourite) {
      trials.push_back({&plan});
    }
  }
  std::vector<Timed> timed;
  if (subject_.workload.layer() == nullptr)
    return TuneOperator(candidates[0], std::move(trials));
  RETURN_IF_ERROR(TimeAll(std::exchange(trials, {}), timed));
  // GLES has a barrier after each launch, which hides none of a kernel's time.
  // Nor does a megakernel.
  const bool overlaps = !subject_.joined &&
                        (device_.backend != Backend::kGles || !device_.is_gpu);
  const double least_us =
      overlaps ? kLeastSpecializedLaunches * device_.speed.launch_us : 0;
  if (!timed.empty() && timed[0].us > least_us) {
    trials.push_back({timed[0].generic, true});
    // Specializing speeds some kernels up more than others.
    const auto second = std::ranges::find_if(timed, [&](const Timed& other) {
      return NameOf(other.generic->steps.back()) !=
             NameOf(timed[0].generic->steps.back());
    });
    if (device_.is_gpu && second != timed.end() &&
        second->us < kRunnerUpRatio * timed[0].us) {
      trials.push_back({second->generic, true});
    }
  }
  RETURN_IF_ERROR(TimeAll(std::move(trials), timed));
  for (const Timed& trial : timed) {
    const Plan& plan = *trial.generic;
    ASSIGN_OR_RETURN(const bool agrees, Agrees(trial.plan(), references));
    if (agrees)
      return Winner{plan.algorithm, plan.variant, trial.specialized, trial.us};
    // The cause may be the reference, or weights on which the two round apart.
    // So the plan is dropped only if it also fails on known data.
    const absl::Status status = checker_.CheckAtFullSize(
        *subject_.workload.layer(), plan, trial.specialized);
    if (absl::IsAborted(status)) continue;
    RETURN_IF_ERROR(status);
    spdlog::warn("tuning leaves out {} ({}): its result differs",
                 plan.algorithm, plan.variant);
  }
  return NoWinner(candidates[0]);
}

absl::StatusOr<Winner> Tuner::TuneOperator(const Plan& best,
                                           std::vector<Timed> trials) {
  trials.resize(
      std::min(trials.size(), device_.is_gpu ? kGpuOperatorTrials : 1));
  // A generic kernel branches on every type and mode. That costs the device
  // time even where the launch hides it from a stopwatch, so it is only the
  // fallback.
  std::vector<Timed> timed;
  for (const bool specialized : {true, false}) {
    for (Timed& trial : trials) trial.specialized = specialized;
    RETURN_IF_ERROR(TimeAll(trials, timed));
    if (timed.empty()) continue;
    // The winner is stored as specialized even where that form was dropped, as
    // for want of memory. So the next engine tries it again.
    return Winner{timed[0].generic->algorithm, timed[0].generic->variant, true,
                  timed[0].us};
  }
  return NoWinner(best);
}

absl::Status Tuner::NoWinner(const Plan& best) {
  // Other candidates take the place of those that were dropped.
  if (checker_.blocklist().ReasonFor(best)) {
    return absl::AbortedError("the best candidates were dropped");
  }
  return absl::FailedPreconditionError(
      "no candidate could be both timed and checked on this device");
}

}  // namespace convd
