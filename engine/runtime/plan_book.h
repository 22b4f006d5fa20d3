// What runs for each model and input shape. It is chosen on the first request,
// and improved in the background once the shape is hot. Thread-safe.
#ifndef CONVD_ENGINE_RUNTIME_PLAN_BOOK_H_
#define CONVD_ENGINE_RUNTIME_PLAN_BOOK_H_

#include <atomic>
#include <chrono>
#include <condition_variable>
#include <functional>
#include <memory>
#include <mutex>
#include <string>
#include <vector>

#include "engine/runtime/chooser.h"
#include "engine/runtime/executor.h"

namespace convd {

struct BookEntry {
  std::shared_ptr<const Executable> executable;
  std::vector<std::string> algorithms;  // By node.
  double floor_us = 0;
  bool stopgap = false;  // Chosen because it needed no compile.
  bool tuned = false;
  int64_t blocklist_version = 0;  // At a later one, the shape is planned anew.
  mutable std::atomic<int64_t> uses = 0;
};

class PlanBook {
 public:
  using Entry = std::shared_ptr<const BookEntry>;

  struct Query {
    std::shared_ptr<const Model> model;
    std::vector<TensorDesc> inputs;
    bool no_stopgap = false;
    bool tune = false;
    std::shared_ptr<const std::atomic<bool>> cancelled;
  };

  // Without `improve`, nothing happens in the background, and so a first
  // request waits for the best plan to compile.
  PlanBook(const Planner& planner, KernelCache& kernels, TuningTable& table,
           Executor& executor, Checker& checker, bool improve);
  PlanBook(const PlanBook&) = delete;
  PlanBook& operator=(const PlanBook&) = delete;
  ~PlanBook();

  // Calls back at once if the shape is known, and otherwise on another thread.
  void Find(Query query, Callback<absl::StatusOr<Entry>> done);

  int64_t tunings() const { return tunings_; }

 private:
  using Clock = std::chrono::steady_clock;

  // With `quickest`, a stopgap may take the place of plans that need a compile.
  absl::StatusOr<Choice> ChooseFor(const Query& query, bool quickest);
  void PlanNew(const Query& query, const Callback<absl::StatusOr<Entry>>& done);
  // These wait for the compiler and the device. Build gives ABORTED if a check
  // dropped one of the plans, and the others then choose again.
  absl::StatusOr<Entry> Build(const Query& query, const Choice& choice);
  absl::StatusOr<Entry> BuildQuickest(const Query& query);
  // It tunes up to `at_once` layers at a time.
  absl::StatusOr<Entry> BuildBest(const Query& query, int at_once,
                                  const std::function<absl::Status()>& pace);
  absl::Status TuneLayers(const Query& query, const Choice& choice, int at_once,
                          const std::function<absl::Status()>& pace);
  void Store(const Query& query, const Entry& entry);
  void Improve(Query query, const BookEntry& entry);
  absl::Status WaitForQuiet();

  const Planner& planner_;
  KernelCache& kernels_;
  TuningTable& table_;
  Executor& executor_;
  Checker& checker_;
  const bool improve_;
  std::atomic<int64_t> tunings_ = 0;

  std::mutex mutex_;
  std::condition_variable stopping_;
  bool stopped_ = false;
  Clock::time_point last_request_;
  LruMap<Entry> entries_;

  // Apart, so that no kind of wait holds up a quicker one. Each posts only to
  // those declared before it.
  WorkerPool idle_tuning_{1};
  WorkerPool asked_tuning_{8};
  WorkerPool compiling_{8};
  WorkerPool planning_{2};
};

}  // namespace convd

#endif  // CONVD_ENGINE_RUNTIME_PLAN_BOOK_H_
