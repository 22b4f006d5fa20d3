// Keeps the plan that runs for each model and input shape.
//
// The first request for a shape gets a plan that needs no compile, if there is
// one: an interim plan. After a few uses the shape moves to the cost model's
// first choice, and after some more it is tuned between requests, which
// on Hopper ends with a try of megakernels. Each
// of these is built on a pool's thread and then replaces the entry, so no
// request waits for it. Plans have a budget of host memory, and the least
// recently used go first. Thread-safe.
#ifndef CONVD_ENGINE_RUNTIME_PLAN_CACHE_H_
#define CONVD_ENGINE_RUNTIME_PLAN_CACHE_H_

#include <atomic>
#include <chrono>
#include <condition_variable>
#include <functional>
#include <memory>
#include <string>
#include <vector>

#include "common/mutex.h"
#include "engine/runtime/chooser.h"
#include "engine/runtime/executor.h"
#include "engine/runtime/joiner.h"

namespace convd {

struct CachedPlan {
  std::shared_ptr<const Executable> executable;
  std::vector<std::string> algorithms;  // By node.
  double floor_us = 0;
  bool interim = false;  // Chosen because it needed no compile.
  bool tuned = false;
  int64_t host_bytes = 0;
  int64_t blocklist_version = 0;  // At a later one, the shape is planned anew.
  mutable std::atomic<int64_t> uses = 0;
};

class PlanCache {
 public:
  using Entry = std::shared_ptr<const CachedPlan>;

  struct Query {
    std::shared_ptr<const Model> model;
    std::vector<TensorDesc> inputs;
    bool no_interim = false;
    bool tune = false;
    std::shared_ptr<const std::atomic<bool>> cancelled;
    // Its shapes follow a request's data, and there are too many of them to
    // tune or to prepare anything for each.
    bool sized_by_data = false;
  };

  struct Options {
    // Without it, nothing happens in the background, and so a first request
    // waits for the best plan to compile.
    bool improve = false;
    bool join = false;  // Whether plans may have megakernels.
  };

  PlanCache(const Planner& planner, KernelCache& kernels, TuningTable& table,
            Executor& executor, Checker& checker, Options options);
  PlanCache(const PlanCache&) = delete;
  PlanCache& operator=(const PlanCache&) = delete;
  ~PlanCache();

  // Calls back at once if the shape is known, or is sized by data and quick to
  // plan. Otherwise it does so on another thread.
  void Find(Query query, Callback<absl::StatusOr<Entry>> done);

  void Forget(const Model& model);

  int64_t tunings() const { return tunings_; }

 private:
  using Clock = std::chrono::steady_clock;

  // An interim plan is among the choices only with `quickest`.
  absl::StatusOr<Choice> ChooseFor(const Query& query, bool quickest);
  void PlanNew(const Query& query, const Callback<absl::StatusOr<Entry>>& done);
  // These wait for the compiler and the device. Build gives ABORTED if a check
  // dropped one of the plans, and the others then choose again.
  absl::StatusOr<Entry> Build(const Query& query, const Choice& choice);
  absl::StatusOr<Entry> BuildQuickest(const Query& query);
  // It tunes up to `at_once` regions at a time.
  absl::StatusOr<Entry> BuildBest(const Query& query, int at_once,
                                  const std::function<absl::Status()>& pace);
  // With `joined`, as parts of a megakernel.
  absl::Status TuneRegions(const Query& query, const Choice& choice,
                           bool joined, int at_once,
                           const std::function<absl::Status()>& pace);
  // Gives `separate`, or the same with megakernels if that is faster.
  absl::StatusOr<Entry> TryMegakernels(
      const Query& query, const Choice& choice, const Entry& separate,
      int at_once, const std::function<absl::Status()>& pace);
  void Store(const Query& query, const Entry& entry);
  void Erase(const std::string& key) ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  void Improve(Query query, const CachedPlan& entry);
  // Until background tuning may use the device. Requests keep it off a GPU only
  // up to `deadline`.
  absl::Status WaitForTurn(Clock::time_point deadline);

  const Planner& planner_;
  KernelCache& kernels_;
  TuningTable& table_;
  Executor& executor_;
  Checker& checker_;
  const bool improve_;
  const bool join_;
  Joiner joiner_;
  std::atomic<int64_t> tunings_ = 0;

  Mutex mutex_;
  std::condition_variable stopping_;
  bool stopped_ ABSL_GUARDED_BY(mutex_) = false;
  Clock::time_point last_request_ ABSL_GUARDED_BY(mutex_);
  LruMap<Entry> entries_ ABSL_GUARDED_BY(mutex_);
  int64_t bytes_ ABSL_GUARDED_BY(mutex_) = 0;  // Of all entries.

  // Each kind of work has its own pool, so that slow work holds up no quicker
  // kind. A pool posts only to those declared before it, which outlive it.
  WorkerPool idle_tuning_{1};
  WorkerPool asked_tuning_{8};
  WorkerPool compiling_{8};
  WorkerPool planning_{2};
};

}  // namespace convd

#endif  // CONVD_ENGINE_RUNTIME_PLAN_CACHE_H_
