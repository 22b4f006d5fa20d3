#include "engine/runtime/joiner.h"

#include <random>

#include "absl/strings/str_cat.h"
#include "common/status_macros.h"
#include "spdlog/spdlog.h"

namespace convd {
namespace {

// Megakernels leave the other lane no room, so they must gain this factor.
constexpr double kLeastGain = 1.03;
// An engine may also end for a reason that has nothing to do with them.
constexpr double kMostEndedEngines = 3;

}  // namespace

Joiner::Joiner(const DeviceInfo& device, KernelCache& kernels,
               TuningTable& table)
    : device_(device),
      kernels_(kernels),
      table_(table),
      engine_(absl::StrCat(std::random_device()())) {}

absl::Status Joiner::Drop(const Choice& choice, const absl::Status& cause) {
  if (cause.ok() || absl::IsCancelled(cause) || absl::IsAborted(cause) ||
      absl::IsResourceExhausted(cause)) {
    return cause;
  }
  spdlog::warn("a shape keeps a launch for each step: {}", cause.message());
  table_.Put(choice.verdict_key, {std::string(kLaunchesWon)});
  return absl::AbortedError("its megakernels were dropped");
}

absl::StatusOr<Joiner::Compiled> Joiner::Join(const Choice& choice,
                                              const Compiled& separate,
                                              WholeRuns& runs) {
  absl::StatusOr<Compiled> joined =
      WithMegakernels(*separate, choice.JoinedSteps(), device_, kernels_);
  RETURN_IF_ERROR(Drop(choice, joined.status()));
  RETURN_IF_ERROR(Drop(choice, runs.CheckSameBits(*joined, separate)));
  return joined;
}

absl::StatusOr<bool> Joiner::Wins(const Choice& choice, const Compiled& joined,
                                  const Compiled& separate, WholeRuns& runs,
                                  const std::function<absl::Status()>& pace) {
  RETURN_IF_ERROR(pace());
  ASSIGN_OR_RETURN(const double separate_us, runs.Time(separate));
  RETURN_IF_ERROR(pace());
  ASSIGN_OR_RETURN(const double joined_us, runs.Time(joined));
  const bool won =
      !joined->megakernels.empty() && joined_us * kLeastGain < separate_us;
  table_.Put(choice.verdict_key,
             {.algorithm = std::string(won ? kMegakernelsWon : kLaunchesWon),
              .device_us = won ? joined_us : separate_us});
  return won;
}

// The table has a count of the attempts that never returned, in the place of a
// time, and the engine that is making one, in the place of an algorithm.
absl::Status Joiner::Guard(const Choice& choice,
                           const std::function<absl::Status()>& attempt) {
  const std::string key =
      absl::StrCat(choice.verdict_key, " attempts on ", device_.id);
  const Winner record = table_.Find(key).value_or(Winner());
  const double ended = record.device_us - (record.algorithm == engine_ ? 1 : 0);
  if (ended >= kMostEndedEngines) {
    return Drop(choice, absl::InternalError(
                            "engines have ended while they tried megakernels"));
  }
  table_.Put(key, {.algorithm = engine_, .device_us = ended + 1});
  const absl::Status status = attempt();
  table_.Put(key, {.device_us = ended});
  return Drop(choice, status);
}

}  // namespace convd
