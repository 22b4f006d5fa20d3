// Runs a local client's large batch in two halves. The device then works on the
// first while the client still copies the second.
#ifndef CONVD_SERVER_RUN_FIRST_HALF_H_
#define CONVD_SERVER_RUN_FIRST_HALF_H_

#include <memory>
#include <string>

#include "convd/v1/service.pb.h"
#include "server/memory/admission.h"
#include "server/run/batcher.h"
#include "server/run/call.h"

namespace convd {

// The half that was started before its run came. To the batcher each half is an
// ordinary request, and the two share the run's place in the queue.
//
// The run may never come, so this holds neither that place nor the model, and
// destroying it cancels a half that no run has joined. One thread uses it, and
// the halves may end on any.
class FirstHalf {
 public:
  // `whole` has been admitted, and its signature has a `half`.
  explicit FirstHalf(const QueuedRun& whole);
  FirstHalf(const FirstHalf&) = delete;
  FirstHalf& operator=(const FirstHalf&) = delete;
  ~FirstHalf();

  // Not so if the model's name has passed to another, or the client has changed
  // its request.
  bool IsOf(const QueuedRun& whole) const;
  // Null once the half has ended.
  Admission::Ticket ticket() const { return ticket_.lock(); }

  // These cut `run` to one half, and return the call to submit that with.
  // `call` gets the outputs of both halves, or an error of either.
  Call<v1::RunResponse> CutToFirst(QueuedRun& run);
  Call<v1::RunResponse> CutToSecond(QueuedRun& run, Call<v1::RunResponse> call);

 private:
  class Results;

  const std::string key_;
  const std::weak_ptr<Admission::Share> ticket_;
  const std::shared_ptr<Results> results_;
  // Null once a run has joined, whose cancellation then fires it.
  std::shared_ptr<Event> cancelled_ = std::make_shared<Event>();
};

}  // namespace convd

#endif  // CONVD_SERVER_RUN_FIRST_HALF_H_
