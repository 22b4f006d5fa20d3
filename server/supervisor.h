// Keeps an engine running for one device, and carries calls to it.
#ifndef CONVD_SERVER_SUPERVISOR_H_
#define CONVD_SERVER_SUPERVISOR_H_

#include <chrono>
#include <condition_variable>
#include <cstdint>
#include <functional>
#include <map>
#include <memory>
#include <mutex>
#include <optional>
#include <string>
#include <thread>
#include <vector>

#include "absl/status/statusor.h"
#include "convd/ipc/v1/ipc.pb.h"
#include "server/engine_process.h"
#include "server/event.h"
#include "server/model_draft.h"
#include "server/suspects.h"

namespace convd {

// Called once, on any thread. It must not block.
template <typename T>
using Done = std::function<void(absl::StatusOr<T>)>;

struct EngineCall {
  ipc::v1::Request request;  // The supervisor sets its id and handles.
  // Each may be null. They are held until no engine can touch them.
  ModelPtr model;
  std::shared_ptr<const Loan> region;
  std::vector<std::shared_ptr<const Loan>> sources;  // Of a run's inputs.
  std::shared_ptr<Event> cancelled;
  Done<ipc::v1::Reply> done;
  // Equal for calls that would kill an engine alike. Empty if it does no work.
  std::string fingerprint;
  double operations = 0;
};

// Thread-safe. An engine that dies, hangs or reports a fault of its driver is
// replaced. Calls wait for the new one; those that were in flight are sent once
// more. While no engine can be started, calls fail as UNAVAILABLE.
//
// An engine that SIGKILL does not end is stuck in the kernel. Calls then fail
// as UNAVAILABLE until another engine is ready, and the regions that the stuck
// one was using stay out of the pool until it ends.
class Supervisor {
 public:
  using Seconds = std::chrono::duration<double>;

  // `on_change` runs, with no lock held, each time that `ready` changes.
  Supervisor(ipc::v1::Open open, Seconds timeout,
             std::function<void()> on_change);
  ~Supervisor();

  // Waits for the first engine. Returns the GPUs that "auto" left to others.
  absl::StatusOr<std::vector<std::string>> Start();
  // Ends the engine, and fails all calls from now on. For one thread.
  void Stop();

  // Once `call.cancelled` fires, a call that waits here ends at once, and so
  // does an Explain. Any other call in flight ends when the engine replies,
  // since the engine may still be using its memory.
  void Submit(EngineCall call);
  // A run is about to be submitted: an idle engine wakes for it now. If it came
  // right after the last reply, the engine also stays awake for the next.
  void Rouse();

  v1::Device device() const;  // With the counters of the latest reply.
  bool ready() const;
  double open_operations() const;

 private:
  struct Pending {
    EngineCall call;
    int sends = 0;
    bool in_flight = false;
    bool alone = false;
  };

  struct StuckEngine {
    std::shared_ptr<EngineProcess> process;
    std::vector<std::shared_ptr<const Loan>> regions;
  };

  void Supervise();
  // Runs one engine until it ends. An error means that it never became ready,
  // or that it is stuck.
  absl::Status RunEngine();
  absl::StatusOr<v1::Device> OpenDevice(
      const std::shared_ptr<EngineProcess>& process);
  // Returns nothing if the engine is stuck, and then adds it to `stuck_`.
  std::optional<EngineProcess::End> Kill(
      const std::shared_ptr<EngineProcess>& process);
  // Drops the engines of `stuck_` that have ended at last.
  void ReapStuckEngines();
  void BecomeReady(v1::Device device);
  // These return why the engine must go. It is empty if it went by itself.
  std::string Listen(Channel& channel, bool is_gpu);
  std::optional<std::string> Deliver(ipc::v1::Reply reply);
  void Cancel(uint64_t id);
  void Linger();
  void Mourn(const Suspects::Death& death);
  void SendWaiting();                        // Needs `mutex_`.
  void Send(uint64_t id, Pending& pending);  // The same.
  // Fails each call for which `verdict`, called with `mutex_`, gives an error.
  void FailCalls(const std::function<absl::Status(const Pending&)>& verdict);
  static void Complete(EngineCall call, absl::StatusOr<ipc::v1::Reply> result);

  const Seconds timeout_;
  const std::function<void()> on_change_;
  // For the supervising thread.
  ipc::v1::Open open_;
  bool proven_ = false;  // The latest engine has finished a run.
  std::vector<StuckEngine> stuck_;

  mutable std::mutex mutex_;
  std::condition_variable changed_;
  std::shared_ptr<EngineProcess> process_;
  v1::Device device_;
  std::vector<std::string> other_gpus_;
  absl::Status refusal_;  // Why calls cannot even wait.
  bool stopping_ = false;
  std::chrono::steady_clock::time_point last_reply_;
  bool brisk_ = false;  // The latest run came alone, right after a reply.
  uint64_t last_id_ = 0;
  std::map<uint64_t, Pending> calls_;
  Suspects suspects_;
  std::thread thread_;
};

}  // namespace convd

#endif  // CONVD_SERVER_SUPERVISOR_H_
