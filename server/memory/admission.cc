#include "server/memory/admission.h"

#include <algorithm>
#include <array>
#include <utility>

#include "absl/container/flat_hash_map.h"
#include "absl/strings/cord.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "common/mutex.h"
#include "common/status_macros.h"
#include "server/memory/open_files.h"

namespace convd {
namespace {

using Clock = std::chrono::steady_clock;
using std::chrono::milliseconds;

constexpr std::string_view kRetryHintUrl = "type.convd/RetryAfterMilliseconds";
constexpr milliseconds kShortestHint(10);
constexpr milliseconds kLongestHint(5000);
// An owner is refused once it holds this many times what is free.
constexpr int64_t kMostShareRatio = 7;

struct Bound {
  std::string_view flag;
  int64_t Limits::* limit;
  int64_t Load::* measure;
  std::string_view owner = "model";
  std::string_view place = "the queue";
};

constexpr auto kBounds = std::to_array<Bound>({
    {"--max-queue-requests", &Limits::max_queue_requests, &Load::requests},
    {"--max-queue-bytes", &Limits::max_queue_bytes, &Load::bytes},
    {"--max-queue-operations", &Limits::max_queue_operations,
     &Load::operations},
    {"--max-unread-bytes", &Limits::max_unread_bytes, &Load::unread_bytes,
     "connection", "the room for unread replies"},
    {"--max-shared-bytes", &Limits::max_shared_bytes, &Load::shared_bytes,
     "client", "the shared memory"},
});

}  // namespace

absl::Status CheckLimit(std::string_view what, int64_t value,
                        std::string_view flag, int64_t limit) {
  if (value <= limit) return absl::OkStatus();
  return absl::ResourceExhaustedError(
      absl::StrCat(what, " is ", value, ", but ", flag, " is ", limit));
}

absl::Status TryAgainLater(std::string_view cause, milliseconds delay) {
  absl::Status status =
      absl::ResourceExhaustedError(absl::StrCat(cause, "; try again later"));
  status.SetPayload(kRetryHintUrl, absl::Cord(absl::StrCat(delay.count())));
  return status;
}

std::optional<milliseconds> RetryHint(const absl::Status& status) {
  const auto payload = status.GetPayload(kRetryHintUrl);
  int64_t count = 0;
  if (!payload || !absl::SimpleAtoi(std::string(*payload), &count)) {
    return std::nullopt;
  }
  return milliseconds(count);
}

struct Admission::State {
  void Add(const std::string& owner, const Load& load, int sign)
      ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex) {
    Load& own = by_owner[owner];
    for (const Bound& bound : kBounds) {
      own.*bound.measure += sign * load.*bound.measure;
      all.*bound.measure += sign * load.*bound.measure;
    }
    if (own == Load()) by_owner.erase(owner);
  }

  absl::Status CheckRoom(const Limits& limits, const std::string& owner,
                         const Load& load) const
      ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex);

  Mutex mutex;
  Load all ABSL_GUARDED_BY(mutex);
  absl::flat_hash_map<std::string, Load> by_owner ABSL_GUARDED_BY(mutex);
  // A moving average of how long a request holds its ticket.
  Clock::duration typical_stay ABSL_GUARDED_BY(mutex){};
};

struct Admission::Share {
  Share(std::shared_ptr<State> state, std::string owner, const Load& load)
      : state(std::move(state)), owner(std::move(owner)), load(load) {}
  Share(const Share&) = delete;
  Share& operator=(const Share&) = delete;

  ~Share() {
    const MutexLock lock(state->mutex);
    state->Add(owner, load, -1);
    if (load.requests == 0) return;
    state->typical_stay += (Clock::now() - start - state->typical_stay) / 16;
  }

  const std::shared_ptr<State> state;
  const std::string owner;
  Load load ABSL_GUARDED_BY(state->mutex);
  const Clock::time_point start = Clock::now();
};

Admission::Admission(const Limits& limits)
    : limits_(limits),
      least_shared_bytes_(limits.max_shared_bytes / ShareOpenFiles().regions),
      state_(std::make_shared<State>()) {}

absl::StatusOr<Admission::Ticket> Admission::Admit(const std::string& owner,
                                                   int64_t bytes,
                                                   double operations) {
  RETURN_IF_ERROR(CheckLimit("the byte count of the request's tensors", bytes,
                             "--max-queue-bytes", limits_.max_queue_bytes));
  const auto work = static_cast<int64_t>(std::min(operations, 0x1p62));
  RETURN_IF_ERROR(CheckLimit("the request's count of operations", work,
                             "--max-request-operations",
                             limits_.max_request_operations));
  // A request counts for at most half of the queue's work, so that the largest
  // both fits and leaves room for others.
  return Take(owner,
              {1, bytes, std::min(work, limits_.max_queue_operations / 2)});
}

absl::StatusOr<Admission::Ticket> Admission::AdmitReply(
    const std::string& connection, int64_t bytes) {
  return Take(connection,
              {.unread_bytes = std::min(bytes, limits_.max_unread_bytes / 2)});
}

absl::StatusOr<Admission::Ticket> Admission::AdmitShared(
    const std::string& connection, int64_t bytes) {
  return Take(connection,
              {.shared_bytes = std::max(bytes, least_shared_bytes_)});
}

absl::Status Admission::Grow(const Ticket& ticket, int64_t bytes) {
  RETURN_IF_ERROR(
      CheckLimit("the byte count of the request and its working copies", bytes,
                 "--max-queue-bytes", limits_.max_queue_bytes));
  Share& share = *ticket;
  const MutexLock lock(share.state->mutex);
  if (bytes <= share.load.bytes) return absl::OkStatus();
  // It is judged as a new request of that size, so a lone request always fits.
  share.state->Add(share.owner, share.load, -1);
  absl::Status status =
      share.state->CheckRoom(limits_, share.owner, {.bytes = bytes});
  if (status.ok()) share.load.bytes = bytes;
  share.state->Add(share.owner, share.load, 1);
  return status;
}

absl::StatusOr<Admission::Ticket> Admission::Take(const std::string& owner,
                                                  const Load& load) {
  MutexLock lock(state_->mutex);
  RETURN_IF_ERROR(state_->CheckRoom(limits_, owner, load));
  state_->Add(owner, load, 1);
  lock.unlock();
  return std::make_shared<Share>(state_, owner, load);
}

absl::Status Admission::State::CheckRoom(const Limits& limits,
                                         const std::string& owner,
                                         const Load& load) const {
  const auto known = by_owner.find(owner);
  const Load own = known == by_owner.end() ? Load() : known->second;
  for (const auto& [flag, limit, measure, kind, place] : kBounds) {
    const int64_t free = limits.*limit - all.*measure;
    const bool fits = load.*measure <= free;
    if (load.*measure == 0 || (fits && own.*measure / kMostShareRatio < free))
      continue;
    return TryAgainLater(
        absl::StrCat(fits ? absl::StrCat("this ", kind, "'s share of ") : "",
                     place, " is full (", flag, " is ", limits.*limit, ")"),
        std::clamp(std::chrono::ceil<milliseconds>(typical_stay), kShortestHint,
                   kLongestHint));
  }
  return absl::OkStatus();
}

Load Admission::held() const {
  const MutexLock lock(state_->mutex);
  return state_->all;
}

}  // namespace convd
