// Keeps an engine running for one device, and carries calls to it.
#ifndef CONVD_SERVER_ENGINES_SUPERVISOR_H_
#define CONVD_SERVER_ENGINES_SUPERVISOR_H_

#include <chrono>
#include <condition_variable>
#include <cstdint>
#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <thread>
#include <vector>

#include "absl/status/statusor.h"
#include "common/mutex.h"
#include "convd/ipc/v1/ipc.pb.h"
#include "server/engines/engine_call.h"
#include "server/engines/engine_process.h"
#include "server/engines/stuck_engines.h"
#include "server/engines/suspects.h"

namespace convd {

// Each supervisor has one thread. It starts an engine, then reads the engine's
// replies and completes their calls until the engine dies, hangs or reports a
// fault of its driver. Then it starts another. Callers submit from any thread,
// and their calls are written to the engine at once if it is ready.
//
// During a restart, calls wait for the new engine. Those that were in flight
// are sent once more, and each runs alone, in case it killed the engine: see
// Suspects. While no engine can be started, or the last one is stuck in the
// kernel, calls fail as UNAVAILABLE.
//
// `mutex_` guards the calls and the engine's state. It is never held while a
// call's `done` runs, so `done` may submit another call.
class Supervisor {
 public:
  using Seconds = std::chrono::duration<double>;

  // `on_change` runs each time that `ready` changes, on the supervisor's thread
  // and with no lock held.
  Supervisor(ipc::v1::Open open, Seconds timeout,
             std::function<void(Supervisor&)> on_change);
  ~Supervisor();

  // Waits for the first engine. If the device is "auto", returns the ids of
  // the machine's other GPUs.
  absl::StatusOr<std::vector<std::string>> Start();
  // Ends the engine, and fails all calls from now on. Only one thread may call
  // it.
  void Stop();

  // Once `call.cancelled` fires, a call that has not been sent ends at once,
  // and so does an Explain. Any other call in flight ends when the engine
  // replies, since the engine may still be using its memory.
  void Submit(EngineCall call);
  // Wakes an idle engine for a run that is about to be submitted. If that run
  // closely follows the last reply, the engine also stays awake for the next.
  void Wake();

  v1::Device device() const;  // With the counters of the latest reply.
  bool ready() const;
  double open_operations() const;  // Of the calls that have not ended.

 private:
  struct Pending {
    EngineCall call;
    int sends = 0;
    bool in_flight = false;
    bool alone = false;  // A suspect: no other work runs beside it.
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
  void BecomeReady(v1::Device device);
  // Completes the reply's call. Returns why the engine must be replaced, if it
  // must.
  std::optional<std::string> Deliver(ipc::v1::Reply reply);
  void Cancel(uint64_t id);
  void KeepAwakeIfBackToBack();
  void OnEngineDeath(const Suspects::Death& death);
  void SendWaiting() ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  void Send(uint64_t id, Pending& pending)
      ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  // Fails each call for which `verdict` gives an error. `verdict` runs under
  // `mutex_`.
  void FailCalls(const std::function<absl::Status(const Pending&)>& verdict);
  static void Complete(EngineCall call, absl::StatusOr<ipc::v1::Reply> result);

  const Seconds timeout_;
  const std::function<void(Supervisor&)> on_change_;
  // These three belong to the supervisor's thread.
  ipc::v1::Open open_;
  bool has_served_ = false;  // The latest engine has finished a run.
  StuckEngines stuck_;

  mutable Mutex mutex_;
  std::condition_variable changed_;
  std::shared_ptr<EngineProcess> process_ ABSL_GUARDED_BY(mutex_);
  v1::Device device_ ABSL_GUARDED_BY(mutex_);
  std::vector<std::string> other_gpus_ ABSL_GUARDED_BY(mutex_);
  // While it is an error, new calls fail with it at once.
  absl::Status refusal_ ABSL_GUARDED_BY(mutex_);
  bool stopping_ ABSL_GUARDED_BY(mutex_) = false;
  std::chrono::steady_clock::time_point last_reply_ ABSL_GUARDED_BY(mutex_);
  // The latest run found the engine idle, right after a reply.
  bool back_to_back_ ABSL_GUARDED_BY(mutex_) = false;
  uint64_t last_id_ ABSL_GUARDED_BY(mutex_) = 0;
  std::map<uint64_t, Pending> calls_ ABSL_GUARDED_BY(mutex_);
  Suspects suspects_ ABSL_GUARDED_BY(mutex_);
  std::thread thread_;
};

}  // namespace convd

#endif  // CONVD_SERVER_ENGINES_SUPERVISOR_H_
