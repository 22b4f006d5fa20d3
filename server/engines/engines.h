// The engines of a server: one for each --device, or for each GPU.
#ifndef CONVD_SERVER_ENGINES_ENGINES_H_
#define CONVD_SERVER_ENGINES_ENGINES_H_

#include <functional>
#include <list>
#include <map>
#include <string>
#include <string_view>
#include <vector>

#include "absl/status/statusor.h"
#include "common/mutex.h"
#include "convd/v1/service.pb.h"
#include "server/base/options.h"
#include "server/engines/call_router.h"
#include "server/engines/supervisor.h"
#include "server/models/model_store.h"

namespace convd {

// Holds a Supervisor for each device, picks one for each call, and says whether
// the server is ready. The list of engines is fixed by Start, and from then on
// all methods are thread-safe. Only the engines' health changes, on their
// supervisors' threads.
class Engines final : public CallRouter {
 public:
  // Each new engine is warmed with the named models of `store`.
  Engines(const ServeOptions& options, const ModelStore& store)
      : options_(options), store_(store) {}
  ~Engines() override { Stop(); }

  absl::Status Start();
  void Stop();

  // Whether any engine runs, with the models of --models warm.
  bool ready() const;
  // Calls `watcher` with ready(), now and at each change, until another watcher
  // or null replaces it. It must not call back into this class.
  void WatchHealth(std::function<void(bool)> watcher);

  bool spin() const { return options_.spin; }
  int engine_count() const override {
    return static_cast<int>(engines_.size());
  }
  // The engine of `device`, or the least loaded one if that is empty.
  absl::StatusOr<Supervisor*> Pick(std::string_view device);
  void Submit(std::string_view device, EngineCall call) override;

  // Has every engine map and pin `region` now, and not when a request needs it.
  // Calls `lent`, on any thread, once each has done so or failed.
  void Lend(
      const std::shared_ptr<const SharedRegion>& region,
      const std::function<void()>& lent = [] {});

  // Has every engine warm `model`, and waits for them. OK if any succeeds.
  absl::Status Warm(const ModelPtr& model);

  // List asks the engines for their counters; LastSeen does not.
  void List(Done<v1::ListDevicesResponse> done);
  std::vector<v1::Device> LastSeen() const;

 private:
  struct Health {
    bool up = false;
    int64_t warming = 0;  // How many models of --models are not yet warm.
    // One of those models failed before the engine was ever ready.
    bool failed = false;
    bool was_ready = false;

    bool ready() const { return up && warming == 0 && !failed; }
  };

  // Starts an engine. If `device` is "auto", returns the machine's other GPUs.
  absl::StatusOr<std::vector<std::string>> Add(const std::string& device);
  // Runs on the supervisor's thread when its engine has started or ended.
  void OnChange(Supervisor& engine);
  void UpdateHealth(const Supervisor& engine,
                    const std::function<void(Health&)>& change);
  bool AnyReady() const ABSL_EXCLUSIVE_LOCKS_REQUIRED(health_mutex_);

  const ServeOptions options_;
  const ModelStore& store_;
  mutable Mutex health_mutex_;
  std::function<void(bool)> health_watcher_ ABSL_GUARDED_BY(health_mutex_);
  std::map<const Supervisor*, Health> health_ ABSL_GUARDED_BY(health_mutex_);
  std::list<Supervisor> engines_;
};

}  // namespace convd

#endif  // CONVD_SERVER_ENGINES_ENGINES_H_
