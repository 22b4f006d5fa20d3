// The engines of a server: one for each --device, or for each GPU.
#ifndef CONVD_SERVER_ENGINES_ENGINES_H_
#define CONVD_SERVER_ENGINES_ENGINES_H_

#include <functional>
#include <list>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "absl/status/statusor.h"
#include "common/mutex.h"
#include "convd/v1/service.pb.h"
#include "server/base/options.h"
#include "server/engines/supervisor.h"
#include "server/models/model_store.h"

namespace convd {

// Holds a Supervisor for each device, picks one for each call, and says whether
// the server is ready. The list of engines is fixed by Start, and from then on
// all methods are thread-safe. Only the engines' health changes, on their
// supervisors' threads.
class Engines {
 public:
  // Each new engine is warmed with the named models of `store`.
  Engines(const ServeOptions& options, const ModelStore& store)
      : options_(options), store_(store) {}
  ~Engines() { Stop(); }

  absl::Status Start();
  void Stop();

  // Whether any engine runs, with the models of --models warm.
  bool ready() const;
  // Tells `watcher` that, now and at each change. Null ends it.
  void WatchHealth(std::function<void(bool)> watcher);

  bool spin() const { return options_.spin; }
  int count() const { return static_cast<int>(engines_.size()); }
  // The engine of `device`, or the least loaded one if that is empty.
  absl::StatusOr<Supervisor*> Pick(std::string_view device);

  // Has every engine map and pin `region` now, and not when a request needs it.
  void Lend(const std::shared_ptr<const SharedRegion>& region);

  // Waits for every engine. It is enough that one can run the model.
  absl::Status Warm(const ModelPtr& model);

  // List asks the engines for their counters; LastSeen does not.
  void List(Done<v1::ListDevicesResponse> done);
  std::vector<v1::Device> LastSeen() const;

 private:
  struct Entry {
    std::optional<Supervisor> supervisor;
    // The rest is guarded by `health_mutex_`.
    bool up = false;
    int64_t warming = 0;  // How many models of --models are not yet warm.
    bool failed =
        false;  // One of those failed before the engine was ever ready.
    bool was_ready = false;

    bool ready() const { return up && warming == 0 && !failed; }
  };

  // Returns the GPUs that "auto" left to others.
  absl::StatusOr<std::vector<std::string>> Add(const std::string& device);
  void OnChange(Entry& entry);
  void UpdateHealth(Entry& entry, const std::function<void()>& change);

  const ServeOptions options_;
  const ModelStore& store_;
  mutable Mutex health_mutex_;
  std::function<void(bool)> health_watcher_ ABSL_GUARDED_BY(health_mutex_);
  int ready_count_ ABSL_GUARDED_BY(health_mutex_) = 0;
  std::list<Entry> engines_;
};

}  // namespace convd

#endif  // CONVD_SERVER_ENGINES_ENGINES_H_
