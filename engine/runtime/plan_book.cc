#include "engine/runtime/plan_book.h"

#include <algorithm>
#include <future>
#include <set>
#include <utility>

#include "common/status_macros.h"
#include "engine/runtime/tuner.h"
#include "spdlog/spdlog.h"

namespace convd {
namespace {

constexpr size_t kMaxEntries = 4096;
// After this many requests a stopgap is replaced; after that many, a shape is
// tuned. A shape that finds the queue full asks again as many requests later.
constexpr int64_t kWarmUses = 4;
constexpr int64_t kHotUses = 32;
constexpr size_t kMaxQueued = 16;
// Several keep a GPU's compiler busy. A CPU driver needs the cores to time.
constexpr int kGpuLayersAtOnce = 8;
constexpr auto kQuiet = std::chrono::milliseconds(500);

std::string KeyOf(const PlanBook::Query& query) {
  return query.model->id + convd::KeyOf(query.inputs);
}

double FloorUs(const Plan& plan, const DeviceSpeed& speed) {
  const int64_t bytes = plan.BytesOf(Role::kInput) +
                        plan.BytesOf(Role::kOutput) +
                        plan.BytesOf(Role::kPrepared);
  return std::max({plan.arithmetic_us,
                   static_cast<double>(bytes) / speed.bytes_per_us,
                   speed.launch_us});
}

}  // namespace

PlanBook::PlanBook(const Planner& planner, KernelCache& kernels,
                   TuningTable& table, Executor& executor, Checker& checker,
                   bool improve)
    : planner_(planner),
      kernels_(kernels),
      table_(table),
      executor_(executor),
      checker_(checker),
      improve_(improve) {}

PlanBook::~PlanBook() {
  const std::scoped_lock lock(mutex_);
  stopped_ = true;
  stopping_.notify_all();
}

void PlanBook::Find(Query query, Callback<absl::StatusOr<Entry>> done) {
  Entry entry;
  {
    const std::string key = KeyOf(query);
    const std::scoped_lock lock(mutex_);
    last_request_ = Clock::now();
    if (const Entry* known = entries_.Find(key)) entry = *known;
  }
  if (entry && entry->blocklist_version == checker_.blocklist().version() &&
      (entry->tuned || !query.tune) && !(entry->stopgap && query.no_stopgap)) {
    if (improve_) Improve(std::move(query), *entry);
    done(entry);
  } else if (query.tune) {
    asked_tuning_.Post(
        [this, query = std::move(query), done = std::move(done)] {
          const int at_once = planner_.device().is_gpu ? kGpuLayersAtOnce : 1;
          done(BuildBest(query, at_once, [&] {
            return query.cancelled && *query.cancelled
                       ? absl::CancelledError("the request was cancelled")
                       : absl::OkStatus();
          }));
        });
  } else {
    planning_.Post([this, query = std::move(query), done = std::move(done)] {
      PlanNew(query, done);
    });
  }
}

absl::StatusOr<Choice> PlanBook::ChooseFor(const Query& query, bool quickest) {
  ASSIGN_OR_RETURN(Choice choice,
                   Choose(query.model->graph, query.inputs, planner_, table_,
                          checker_.blocklist()));
  if (quickest && improve_ && !query.no_stopgap)
    PreferChecked(choice, checker_);
  return choice;
}

void PlanBook::PlanNew(const Query& query,
                       const Callback<absl::StatusOr<Entry>>& done) {
  absl::StatusOr<Choice> choice = ChooseFor(query, true);
  if (!choice.ok()) return done(choice.status());
  const bool checked = choice->IsChecked(checker_);
  auto finish = [this, query, done, choice = *std::move(choice)] {
    absl::StatusOr<Entry> entry = Build(query, choice);
    if (absl::IsAborted(entry.status())) entry = BuildQuickest(query);
    if (entry.ok()) Store(query, *entry);
    done(entry);
  };
  checked ? finish() : compiling_.Post(std::move(finish));
}

absl::StatusOr<PlanBook::Entry> PlanBook::BuildQuickest(const Query& query) {
  Entry entry;
  RETURN_IF_ERROR(checker_.UntilNoneIsDropped([&]() -> absl::Status {
    ASSIGN_OR_RETURN(const Choice choice, ChooseFor(query, true));
    ASSIGN_OR_RETURN(entry, Build(query, choice));
    return absl::OkStatus();
  }));
  return entry;
}

absl::StatusOr<PlanBook::Entry> PlanBook::Build(const Query& query,
                                                const Choice& choice) {
  ASSIGN_OR_RETURN(const Plan plan,
                   choice.Linked(planner_.device(), checker_.blocklist()));
  // The planner has already passed over the layers' dropped plans.
  if (!checker_.IsChecked(plan) ||
      checker_.blocklist().ReasonFor(choice.lowered.operators)) {
    StartCompiling(plan, kernels_);
    RETURN_IF_ERROR(choice.Check(checker_));
  }
  auto entry = std::make_shared<BookEntry>();
  ASSIGN_OR_RETURN(entry->executable,
                   Compile(plan, query.model.get(), kernels_));
  for (const Node& node : query.model->graph.nodes) {
    entry->algorithms.emplace_back(Name(node.operation));
  }
  for (size_t index = 0; index < choice.layers.size(); ++index) {
    entry->algorithms[choice.lowered.layers[index].node] =
        choice.layers[index].plan.algorithm;
  }
  entry->floor_us = FloorUs(plan, planner_.device().speed);
  entry->stopgap = choice.stopgap;
  entry->blocklist_version = choice.blocklist_version;
  entry->tuned = choice.tuned();
  return entry;
}

absl::Status PlanBook::TuneLayers(const Query& query, const Choice& choice,
                                  int at_once,
                                  const std::function<absl::Status()>& pace) {
  std::vector<size_t> pending;
  std::set<std::string> keys;  // Layers with one problem share its winner.
  for (size_t index = 0; index < choice.layers.size(); ++index) {
    const LayerChoice& layer = choice.layers[index];
    if (!layer.measured_us && keys.insert(layer.tuning_key).second) {
      pending.push_back(index);
    }
  }
  std::atomic<size_t> next = 0;
  const auto work = [&]() -> absl::Status {
    for (size_t turn = next++; turn < pending.size(); turn = next++) {
      const LayerCall& call = choice.lowered.layers[pending[turn]];
      const LayerChoice& layer = choice.layers[pending[turn]];
      ASSIGN_OR_RETURN(const Ranking all, planner_.Rank(call.problem, ""));
      Tuner tuner({query.model, call.node, call.problem}, planner_.device(),
                  kernels_, executor_, checker_, pace);
      ASSIGN_OR_RETURN(const Winner winner,
                       tuner.Tune(layer.ranking.Eligible(), all.plans));
      table_.Put(layer.tuning_key, winner);
      ++tunings_;
    }
    return absl::OkStatus();
  };
  std::vector<std::future<absl::Status>> others;
  while (std::ssize(others) + 1 < std::min<int64_t>(at_once, pending.size())) {
    others.push_back(std::async(std::launch::async, work));
  }
  absl::Status status = work();
  for (auto& other : others) status.Update(other.get());
  return status;
}

absl::StatusOr<PlanBook::Entry> PlanBook::BuildBest(
    const Query& query, int at_once,
    const std::function<absl::Status()>& pace) {
  Entry entry;
  RETURN_IF_ERROR(checker_.UntilNoneIsDropped([&]() -> absl::Status {
    ASSIGN_OR_RETURN(Choice choice, ChooseFor(query, false));
    if (query.tune) {
      RETURN_IF_ERROR(TuneLayers(query, choice, at_once, pace));
      ASSIGN_OR_RETURN(choice, ChooseFor(query, false));
      choice.specialized = true;
    }
    ASSIGN_OR_RETURN(entry, Build(query, choice));
    // So that the switch costs no request a preparation.
    return executor_.SubmitAndWait({entry->executable, query.model}).status();
  }));
  Store(query, entry);
  return entry;
}

void PlanBook::Store(const Query& query, const Entry& entry) {
  const std::string key = KeyOf(query);
  const std::scoped_lock lock(mutex_);
  const Entry* known = entries_.Find(key);
  if (known != nullptr && (*known)->tuned &&
      (*known)->blocklist_version >= entry->blocklist_version) {
    return;
  }
  entries_.Put(key, entry);
  entries_.ShrinkTo(kMaxEntries);
}

void PlanBook::Improve(Query query, const BookEntry& entry) {
  if (entry.tuned || ++entry.uses != (entry.stopgap ? kWarmUses : kHotUses)) {
    return;
  }
  query.tune = !entry.stopgap;
  WorkerPool& pool = query.tune ? idle_tuning_ : compiling_;
  if (pool.waiting() >= kMaxQueued) {
    entry.uses = 0;
    return;
  }
  // While it waits, the work does not keep a deleted model's weights alive.
  const std::weak_ptr<const Model> model = std::exchange(query.model, nullptr);
  pool.Post([this, model, query = std::move(query)]() mutable {
    if (query.tune && !WaitForQuiet().ok()) return;
    query.model = model.lock();
    if (!query.model) return;
    const absl::Status status =
        BuildBest(query, 1, [this] { return WaitForQuiet(); }).status();
    if (!status.ok() && !absl::IsCancelled(status)) {
      spdlog::warn("a hot shape keeps its plan: {}", status.message());
    }
  });
}

absl::Status PlanBook::WaitForQuiet() {
  std::unique_lock lock(mutex_);
  while (!stopped_ && Clock::now() < last_request_ + kQuiet) {
    stopping_.wait_until(lock, last_request_ + kQuiet);
  }
  return stopped_ ? absl::CancelledError("the engine is stopping")
                  : absl::OkStatus();
}

}  // namespace convd
