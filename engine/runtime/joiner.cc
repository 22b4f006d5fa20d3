#include "engine/runtime/joiner.h"

#include <random>

#include "absl/strings/str_cat.h"
#include "common/status_macros.h"
#include "spdlog/spdlog.h"

namespace convd {
namespace {

// Megakernels leave the other lane no room, so they must gain this factor.
constexpr double kLeastGain = 1.03;
// Where the assembler runs short of registers, it slows down all of a
// megakernel. That is suspected if the steps take this many times as long as
// they did by themselves.
constexpr double kMostSlowdown = 1.2;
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

absl::StatusOr<Goal> Joiner::Contest(
    const Choice& choice, const Compiled& separate,
    const std::function<absl::StatusOr<Built>(Goal)>& join,
    const std::function<absl::StatusOr<double>(const Compiled&)>& time) {
  Winner winner{std::string(kLaunchesWon)};
  ASSIGN_OR_RETURN(winner.device_us, time(separate));
  Goal best = Goal::kSeparate;
  for (const auto& [goal, verdict] :
       {std::pair{Goal::kJoined, kMegakernelsWon},
        {Goal::kJoinedLightly, kLightMegakernelsWon}}) {
    ASSIGN_OR_RETURN(const Built joined, join(goal));
    if (joined.executable->megakernels.empty()) break;
    ASSIGN_OR_RETURN(const double us, time(joined.executable));
    if (us * kLeastGain < winner.device_us) {
      winner = {.algorithm = std::string(verdict), .device_us = us};
      best = goal;
    }
    if (!joined.choice.JoinsHeavySteps() ||
        us < kMostSlowdown * joined.choice.measured_us()) {
      break;
    }
  }
  table_.Put(choice.verdict_key, winner);
  return best;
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
