#include "server/admission.h"

#include <algorithm>
#include <array>
#include <mutex>

#include "absl/container/flat_hash_map.h"
#include "absl/strings/cord.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "common/status_macros.h"

namespace convd {
namespace {

using Clock = std::chrono::steady_clock;
using std::chrono::milliseconds;

constexpr std::string_view kRetryHintUrl = "type.convd/RetryAfterMilliseconds";
constexpr milliseconds kShortestHint(10);
constexpr milliseconds kLongestHint(5000);
// An owner is refused once it holds this many times what is free.
constexpr int64_t kGreed = 7;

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
});

}  // namespace

absl::Status CheckLimit(std::string_view what, int64_t value,
                        std::string_view flag, int64_t limit) {
  if (value <= limit) return absl::OkStatus();
  return absl::ResourceExhaustedError(
      absl::StrCat(what, " is ", value, ", but ", flag, " is ", limit));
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
  void Add(const std::string& owner, const Load& load, int sign) {
    Load& own = by_owner[owner];
    for (const Bound& bound : kBounds) {
      own.*bound.measure += sign * load.*bound.measure;
      all.*bound.measure += sign * load.*bound.measure;
    }
    if (own == Load()) by_owner.erase(owner);
  }

  std::mutex mutex;
  Load all;
  absl::flat_hash_map<std::string, Load> by_owner;
  Clock::duration typical_stay{};
};

Admission::Admission(const Limits& limits)
    : limits_(limits), state_(std::make_shared<State>()) {}

absl::StatusOr<Admission::Ticket> Admission::Admit(const std::string& owner,
                                                   int64_t bytes,
                                                   double operations) {
  RETURN_IF_ERROR(CheckLimit("the byte count of the request's tensors", bytes,
                             "--max-queue-bytes", limits_.max_queue_bytes));
  const auto work = static_cast<int64_t>(std::min(operations, 0x1p62));
  RETURN_IF_ERROR(CheckLimit("the request's count of operations", work,
                             "--max-request-operations",
                             limits_.max_request_operations));
  // So that the largest request both fits and leaves room for others.
  return Take(owner,
              {1, bytes, std::min(work, limits_.max_queue_operations / 2)});
}

absl::StatusOr<Admission::Ticket> Admission::AdmitReply(
    const std::string& connection, int64_t bytes) {
  return Take(connection,
              {.unread_bytes = std::min(bytes, limits_.max_unread_bytes / 2)});
}

absl::StatusOr<Admission::Ticket> Admission::Take(const std::string& owner,
                                                  const Load& load) {
  std::unique_lock lock(state_->mutex);
  const auto known = state_->by_owner.find(owner);
  const Load own = known == state_->by_owner.end() ? Load() : known->second;
  for (const auto& [flag, limit, measure, kind, place] : kBounds) {
    const int64_t free = limits_.*limit - state_->all.*measure;
    const bool fits = load.*measure <= free;
    if (load.*measure == 0 || (fits && own.*measure / kGreed < free)) continue;
    const Clock::duration stay = state_->typical_stay;
    lock.unlock();
    absl::Status full = absl::ResourceExhaustedError(absl::StrCat(
        fits ? absl::StrCat("this ", kind, "'s share of ") : "", place,
        " is full (", flag, " is ", limits_.*limit, "); try again later"));
    const milliseconds hint = std::clamp(std::chrono::ceil<milliseconds>(stay),
                                         kShortestHint, kLongestHint);
    full.SetPayload(kRetryHintUrl, absl::Cord(absl::StrCat(hint.count())));
    return full;
  }
  state_->Add(owner, load, 1);
  return Ticket(state_.get(), [state = state_, owner, load,
                               start = Clock::now()](void*) {
    const std::scoped_lock lock(state->mutex);
    state->Add(owner, load, -1);
    if (load.requests == 0) return;
    state->typical_stay += (Clock::now() - start - state->typical_stay) / 16;
  });
}

Load Admission::held() const {
  const std::scoped_lock lock(state_->mutex);
  return state_->all;
}

}  // namespace convd
