#include "engine/runtime/checker.h"

#include <algorithm>
#include <fstream>
#include <map>
#include <utility>
#include <vector>

#include "absl/strings/escaping.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_split.h"
#include "common/status_macros.h"
#include "engine/check/known_layer.h"
#include "engine/check/known_operators.h"
#include "engine/check/stand_ins.h"
#include "engine/plan/verify.h"
#include "engine/runtime/cache_file.h"
#include "engine/runtime/crash_note.h"
#include "engine/source/source.h"
#include "spdlog/spdlog.h"

namespace convd {
namespace {

using Failure = Blocklist::Failure;

// Far more than a graph has plans to drop.
constexpr int kMaxAttempts = 1000;
// With this many times its compute units, a device is offered split sums even
// for a small problem.
constexpr int kMoreUnits = 256;
// Repairs are put to work only on problems within both limits.
constexpr double kMaxRepairUs = 1e6;
constexpr int64_t kMaxRepairedInputs = 4 << 20;

Random FreshRandom() { return Random(std::random_device()()); }

std::string NameOf(const Plan& plan) {
  return absl::StrCat(plan.algorithm, " (", plan.variant, ")");
}

}  // namespace

Checker::Checker(const DeviceInfo& device, KernelCache& kernels,
                 Executor& executor, const std::filesystem::path& folder)
    : device_(device), kernels_(kernels), executor_(executor) {
  if (folder.empty()) return;
  file_ = folder / KernelSetupDigest(device);
  std::string records = ReadCacheFile(file_).value_or("");
  const std::filesystem::path note_file = file_.string() + ".crash";
  std::ifstream note(note_file);
  if (std::string record; std::getline(note, record) && !note.eof()) {
    WriteCacheFile(file_, records += record + "\n");
  }
  std::error_code ignored;
  std::filesystem::remove(note_file, ignored);
  CrashNote::WriteTo(note_file);

  for (const std::string_view line :
       absl::StrSplit(records, '\n', absl::SkipEmpty())) {
    std::vector<std::string> fields = absl::StrSplit(line, '\t');
    for (std::string& field : fields) absl::CUnescape(field, &field);
    if (blocklist_.Block({fields.begin() + 1, fields.end()}, Failure::kLasting,
                         fields[0])) {
      spdlog::warn("an earlier engine dropped a plan: {}", fields[0]);
    }
  }
}

bool Checker::IsChecked(const Plan& plan) const {
  return std::ranges::all_of(DispatchesOf(plan), [&](const Dispatch* dispatch) {
    return IsChecked(*dispatch);
  });
}

absl::Status Checker::Check(const Workload& workload, const Plan& plan,
                            bool specialized) {
  Plan wanted = plan;
  if (specialized) wanted.Specialize();
  RETURN_IF_ERROR(Build(wanted));
  if (IsChecked(wanted)) return absl::OkStatus();
  RETURN_IF_ERROR(Build(plan));
  const Problem* layer = workload.layer();
  RETURN_IF_ERROR(layer != nullptr ? CheckLayer(*layer, plan)
                                   : CheckOnSample(workload, plan));
  if (!specialized) return absl::OkStatus();
  if (layer != nullptr)
    return DropIfExhausted(CheckAtFullSize(*layer, plan, true), wanted);
  Random random = FreshRandom();
  const KnownProblem known = KnownAgreement(workload, plan, wanted, random);
  return DropIfExhausted(RunWithCrashNote({&known, 1}, wanted), wanted);
}

absl::Status Checker::CheckLayer(const Problem& problem, const Plan& plan) {
  for (const Problem& stand_in : StandInsFor(WithPlainParameters(problem))) {
    if (IsChecked(plan)) break;
    absl::Status status = CheckOnStandIn(stand_in, plan);
    // The next one, or the problem itself, may need less memory.
    if (!status.ok() && !absl::IsResourceExhausted(status)) return status;
  }
  return IsChecked(plan) ? absl::OkStatus()
                         : CheckAtFullSize(problem, plan, false);
}

absl::Status Checker::DropIfExhausted(const absl::Status& status,
                                      const Plan& specialized) {
  if (!absl::IsResourceExhausted(status)) return status;
  return Drop(KernelsOf(specialized), Failure::kBuildOrLaunch,
              absl::StrCat(NameOf(specialized),
                           " cannot be checked in its specialized form: ",
                           status.message()));
}

absl::Status Checker::CheckOnStandIn(const Problem& stand_in,
                                     const Plan& plan) {
  DeviceInfo wide = device_;
  wide.speed.compute_units *= kMoreUnits;
  wide.speed.flops_per_us *= kMoreUnits;
  const absl::StatusOr<Ranking> ranking =
      Planner(AllAlgorithms(), wide, {}, &blocklist_)
          .Rank(stand_in, plan.algorithm);
  if (!ranking.ok()) return absl::OkStatus();  // The next stand-in may do.
  const KernelSet kernels = KernelsOf(plan);
  // One kernel may serve both whole and split sums, so each kind gets a run.
  std::map<std::pair<KernelSet, bool>, const Plan*> chosen;
  for (const Plan& candidate : ranking->plans) {
    const KernelSet used = KernelsOf(candidate);
    if (std::ranges::includes(kernels, used) && !IsChecked(candidate)) {
      chosen.try_emplace({used, candidate.universal}, &candidate);
    }
  }
  for (const auto& [kind, candidate] : chosen)
    RETURN_IF_ERROR(RunLayer(stand_in, *candidate));
  return absl::OkStatus();
}

absl::Status Checker::CheckAtFullSize(const Problem& problem, const Plan& plan,
                                      bool specialized) {
  const Problem plain = WithPlainParameters(problem);
  ASSIGN_OR_RETURN(Ranking ranking,
                   Planner(AllAlgorithms(), device_, {}, &blocklist_)
                       .Rank(plain, plan.algorithm));
  const KernelSet kernels = KernelsOf(plan);
  const auto same = std::ranges::find_if(ranking.plans, [&](const Plan& other) {
    return other.variant == plan.variant && KernelsOf(other) == kernels;
  });
  if (same == ranking.plans.end()) {
    return absl::AbortedError(
        absl::StrCat(NameOf(plan), " is no longer offered"));
  }
  if (specialized) same->Specialize();
  // Repairs are not specialized, and the check of the generic form covers them.
  return RunLayer(plain, specialized ? WithoutRepairs(*same) : *same);
}

absl::Status Checker::RunLayer(const Problem& problem, const Plan& plan) {
  Random random = FreshRandom();
  // Repairs would hide a faulty transform, so the first run goes without them.
  std::vector<KnownProblem> problems = {
      KnownLayer(problem, WithoutRepairs(plan), KnownData::kOrdinary, random)};
  double repair_us = 0;
  for (const Dispatch* dispatch : DispatchesOf(plan))
    repair_us += dispatch->guarded_us;
  if (repair_us > 0) {
    KnownData data =
        device_.keeps_nan ? KnownData::kBadValues : KnownData::kOutliers;
    if (repair_us > kMaxRepairUs ||
        problem.input_elements() > kMaxRepairedInputs) {
      data = KnownData::kOrdinary;
    }
    problems.push_back(KnownLayer(problem, plan, data, random));
  }
  return RunWithCrashNote(problems, plan);
}

absl::Status Checker::CheckOnSample(const Workload& workload,
                                    const Plan& plan) {
  if (IsChecked(plan)) return absl::OkStatus();
  const Sample sample = workload.sample();
  ASSIGN_OR_RETURN(const Ranking ranking,
                   Planner(AllAlgorithms(), device_).Rank(sample.workload, ""));
  const KernelSet kernels = KernelsOf(plan);
  Random random = FreshRandom();
  for (const Plan& candidate : ranking.plans) {
    if (!std::ranges::includes(kernels, KernelsOf(candidate)) ||
        IsChecked(candidate))
      continue;
    const KnownProblem known = KnownSample(sample, candidate, random);
    RETURN_IF_ERROR(ranking.plans.size() > 1
                        ? RunWithCrashNote({&known, 1}, candidate)
                        : Run({&known, 1}, candidate));
  }
  if (IsChecked(plan)) return absl::OkStatus();
  return Drop(kernels, Failure::kBuildOrLaunch,
              absl::StrCat(NameOf(plan),
                           " has kernels that its sample does not check"));
}

absl::Status Checker::Build(const Plan& plan) {
  if (const auto reason = blocklist_.ReasonFor(plan))
    return absl::AbortedError(*reason);
  StartCompiling(plan, kernels_);
  for (const Dispatch* dispatch : DispatchesOf(plan)) {
    const KernelCache::Result kernel = kernels_.Get(*dispatch).get();
    if (absl::IsInternal(kernel.status())) {
      return Drop({KernelKey(*dispatch)}, Failure::kBuildOrLaunch,
                  std::string(kernel.status().message()));
    }
    RETURN_IF_ERROR(kernel.status());
    const int most = (*kernel)->max_group_size();
    if (most >= dispatch->group_size) continue;
    // No algorithm has plans for groups smaller than every device must allow.
    if (most >= DeviceLimits().group_size)
      blocklist_.LimitGroupSize(plan.algorithm, most);
    return Drop({KernelKey(*dispatch)}, Failure::kBuildOrLaunch,
                absl::StrCat(
                    dispatch->name(), " needs ", dispatch->group_size,
                    " work items in a group, and the driver allows it ", most));
  }
  return absl::OkStatus();
}

absl::Status Checker::Run(std::span<const KnownProblem> problems,
                          const Plan& subject) {
  for (const KnownProblem& known : problems) {
    Job job{.schedule = OnePass(known.plan)};
    ASSIGN_OR_RETURN(job.executable, Compile(known.plan, nullptr, kernels_));
    for (const auto& input : known.inputs)
      job.inputs.push_back(input->Pieces());
    std::vector<std::vector<std::byte>> outputs;
    for (const Buffer& buffer : known.plan.buffers) {
      if (buffer.role == Role::kOutput)
        job.outputs.emplace_back(outputs.emplace_back(buffer.bytes));
    }
    RETURN_IF_ERROR(
        DropIfRefused(executor_.SubmitAndWait(std::move(job)).status()));
    if (const absl::Status verdict = known.judge(outputs); !verdict.ok()) {
      return Drop(KernelsOf(subject), Failure::kLasting,
                  absl::StrCat(NameOf(subject),
                               " gave a wrong answer to a known problem: ",
                               verdict.message()));
    }
  }
  for (const Dispatch* dispatch : DispatchesOf(subject))
    kernels_.MarkChecked(*dispatch);
  return absl::OkStatus();
}

absl::Status Checker::RunWithCrashNote(std::span<const KnownProblem> problems,
                                       const Plan& subject) {
  const MutexLock lock(run_mutex_);
  const CrashNote note(
      DropRecord(NameOf(subject) + " crashed the driver", KernelsOf(subject)),
      CrashNote::Scope::kAnyThread);
  return Run(problems, subject);
}

absl::Status Checker::Drop(const KernelSet& kernels, Failure failure,
                           const std::string& reason) {
  if (!blocklist_.Block(kernels, failure, reason))
    return absl::AbortedError(reason);
  spdlog::warn("a plan is dropped on {} (driver {}): {}", device_.name,
               device_.driver, reason);
  if (failure == Failure::kLasting && !file_.empty()) {
    const MutexLock lock(file_mutex_);
    WriteCacheFile(
        file_, ReadCacheFile(file_).value_or("") + DropRecord(reason, kernels));
  }
  return absl::AbortedError(reason);
}

absl::Status Checker::DropIfRefused(const absl::Status& status) {
  const std::optional<std::string> kernel = RefusedKernel(status);
  return kernel ? Drop({*kernel}, Failure::kBuildOrLaunch,
                       std::string(status.message()))
                : status;
}

absl::Status Checker::UntilNoneIsDropped(
    const std::function<absl::Status()>& attempt) {
  absl::Status status;
  for (int attempts = 0; attempts < kMaxAttempts; ++attempts) {
    status = DropIfRefused(attempt());
    if (!absl::IsAborted(status)) return status;
  }
  return absl::FailedPreconditionError(status.message());
}

}  // namespace convd
