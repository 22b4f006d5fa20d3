// Bounds the count, bytes and work of the requests that wait or run, the bytes
// of the replies that wait to be read, and the memory that clients share.
#ifndef CONVD_SERVER_MEMORY_ADMISSION_H_
#define CONVD_SERVER_MEMORY_ADMISSION_H_

#include <chrono>
#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <string_view>

#include "absl/status/statusor.h"
#include "server/base/options.h"

namespace convd {

// RESOURCE_EXHAUSTED, as "`what` is `value`, but `flag` is `limit`".
absl::Status CheckLimit(std::string_view what, int64_t value,
                        std::string_view flag, int64_t limit);

// RESOURCE_EXHAUSTED, for a temporary shortage.
absl::Status TryAgainLater(
    std::string_view cause,
    std::chrono::milliseconds delay = std::chrono::milliseconds(100));

// When to try again, if `status` came from TryAgainLater.
std::optional<std::chrono::milliseconds> RetryHint(const absl::Status& status);

struct Load {
  int64_t requests = 0;
  int64_t bytes = 0;
  int64_t operations = 0;
  int64_t unread_bytes = 0;
  int64_t shared_bytes = 0;

  bool operator==(const Load&) const = default;
};

// Counts what requests hold, and refuses those that would pass a limit. Nothing
// waits here. Each request has an owner: its model, or for a reply or shared
// memory its connection. No owner gets more than seven eighths of what the
// others leave, so that a flood of requests for one model does not shut out the
// rest.
//
// Thread-safe. The counts live in a State that the tickets share, so any thread
// may release a ticket, at any time.
class Admission {
 public:
  struct Share;
  // Gives its share back when the last copy goes. It may outlive the Admission.
  using Ticket = std::shared_ptr<Share>;

  explicit Admission(const Limits& limits);

  // RESOURCE_EXHAUSTED: with a RetryHint, unless it could never be admitted.
  absl::StatusOr<Ticket> Admit(const std::string& owner, int64_t bytes,
                               double operations = 0);
  // Like Admit, for a reply until it has been sent. A lone reply always fits.
  absl::StatusOr<Ticket> AdmitReply(const std::string& connection,
                                    int64_t bytes);
  // Like Admit, for a region or a socket of a local client. Each holds a file
  // descriptor, so it counts for at least `least_shared_bytes()`, which keeps
  // them all within their share of the open files.
  absl::StatusOr<Ticket> AdmitShared(const std::string& connection,
                                     int64_t bytes);
  int64_t least_shared_bytes() const { return least_shared_bytes_; }
  // Raises a request's bytes to `bytes`, unless it holds as many already. The
  // refusals are those of Admit, and leave the ticket as it was.
  absl::Status Grow(const Ticket& ticket, int64_t bytes);
  Load held() const;

 private:
  struct State;

  absl::StatusOr<Ticket> Take(const std::string& owner, const Load& load);

  const Limits limits_;
  const int64_t least_shared_bytes_;
  const std::shared_ptr<State> state_;
};

}  // namespace convd

#endif  // CONVD_SERVER_MEMORY_ADMISSION_H_
