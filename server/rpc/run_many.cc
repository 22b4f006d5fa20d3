#include "server/rpc/run_many.h"

#include <functional>
#include <memory>
#include <utility>
#include <vector>

#include "common/invalid.h"
#include "common/mutex.h"
#include "server/run/outcome.h"

namespace convd {
namespace {

constexpr int kMostRuns = 256;

// Collects the outcomes of one call. Any thread may deliver one, and the thread
// that delivers the last one calls `done`.
class Collector {
 public:
  Collector(Handlers& handlers, std::string peer, int count,
            Done<v1::RunManyResponse> done)
      : handlers_(handlers),
        peer_(std::move(peer)),
        done_(std::move(done)),
        missing_(count) {
    for (int index = 0; index < count; ++index) response_.add_outcomes();
  }

  void Deliver(int index, absl::StatusOr<v1::RunResponse> result) {
    MutexLock lock(mutex_);
    v1::RunOutcome& outcome = *response_.mutable_outcomes(index);
    if (!result.ok() || MakeRoomFor(*result)) {
      outcome = ToOutcome(std::move(result));
    } else {
      outcome.set_resend(true);
    }
    if (--missing_ > 0) return;
    unread_.clear();  // The whole reply is admitted in their place.
    v1::RunManyResponse response = std::move(response_);
    lock.unlock();
    done_(std::move(response));
  }

 private:
  bool MakeRoomFor(const v1::RunResponse& response)
      ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_) {
    const auto bytes = static_cast<int64_t>(response.ByteSizeLong());
    if (bytes_ + bytes > handlers_.limits().max_message_bytes) return false;
    auto ticket = handlers_.admission().AdmitReply(peer_, bytes);
    if (!ticket.ok()) return false;
    unread_.push_back(*std::move(ticket));
    bytes_ += bytes;
    return true;
  }

  Handlers& handlers_;
  const std::string peer_;
  const Done<v1::RunManyResponse> done_;
  Mutex mutex_;
  int missing_ ABSL_GUARDED_BY(mutex_);
  int64_t bytes_ ABSL_GUARDED_BY(mutex_) = 0;
  v1::RunManyResponse response_ ABSL_GUARDED_BY(mutex_);
  std::vector<Admission::Ticket> unread_ ABSL_GUARDED_BY(mutex_);
};

}  // namespace

absl::Status StartRunMany(Handlers& handlers, const std::string& peer,
                          const v1::RunManyRequest& request,
                          Call<v1::RunManyResponse> call) {
  const int count = request.runs_size();
  if (count < 1 || count > kMostRuns) {
    return Invalid("runs has ", count, " requests, but must have 1 to ",
                   kMostRuns);
  }
  const auto collector =
      std::make_shared<Collector>(handlers, peer, count, std::move(call.done));
  for (int index = 0; index < count; ++index) {
    const auto done = std::bind_front(&Collector::Deliver, collector, index);
    const absl::Status status =
        handlers.runs().Run(request.runs(index), {call.cancelled, done});
    if (!status.ok()) done(status);
  }
  return absl::OkStatus();
}

}  // namespace convd
