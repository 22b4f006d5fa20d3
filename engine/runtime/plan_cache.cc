#include "engine/runtime/plan_cache.h"

#include <malloc.h>

#include <algorithm>
#include <future>
#include <map>
#include <set>
#include <utility>

#include "common/status_macros.h"
#include "engine/runtime/tuner.h"
#include "graph/ops/layer.h"
#include "spdlog/spdlog.h"

namespace convd {
namespace {

constexpr size_t kMaxEntries = 4096;
// A plan takes about 7 kB for each layer.
constexpr int64_t kMaxBytes = 128 << 20;
// Once a model's plans free this much, the memory goes back to the system.
constexpr int64_t kTrimmedBytes = 4 << 20;
// After this many requests an interim plan is replaced; after that many, a
// shape is tuned. A shape that finds the queue full asks again as many requests
// later.
constexpr int64_t kWarmUses = 4;
constexpr int64_t kHotUses = 32;
constexpr size_t kMaxQueued = 16;
// Several keep a GPU's compiler busy. A CPU driver needs the cores to time.
constexpr int kGpuRegionsAtOnce = 8;
// A launch that takes longer than this would gain too little from a megakernel.
constexpr double kMostJoinedUs = 60;
// Background tuning waits for a pause this long between requests. On a GPU it
// gives up after kPatience, and then takes a turn after each kPause. A CPU
// driver would stall requests while it compiles.
constexpr auto kQuiet = std::chrono::milliseconds(500);
constexpr auto kPatience = std::chrono::seconds(2);
constexpr auto kPause = std::chrono::milliseconds(5);

std::string KeyOf(const PlanCache::Query& query) {
  return query.model->id + convd::KeyOf(query.inputs);
}

// Whether planning takes about as long as handing it to another thread and
// back.
bool IsQuickToPlan(const Graph& graph) {
  constexpr size_t kMostNodes = 100;
  return graph.nodes().size() <= kMostNodes &&
         std::ranges::none_of(graph.nodes(), [](const Node& node) {
           return node.As<op::Layer>() != nullptr;
         });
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

PlanCache::PlanCache(const Planner& planner, KernelCache& kernels,
                     TuningTable& table, Executor& executor, Checker& checker,
                     Options options)
    : planner_(planner),
      kernels_(kernels),
      table_(table),
      executor_(executor),
      checker_(checker),
      improve_(options.improve),
      join_(options.join),
      joiner_(planner.device(), kernels, table) {}

PlanCache::~PlanCache() {
  const MutexLock lock(mutex_);
  stopped_ = true;
  stopping_.notify_all();
}

void PlanCache::Find(Query query, Callback<absl::StatusOr<Entry>> done) {
  Entry entry;
  {
    const std::string key = KeyOf(query);
    const MutexLock lock(mutex_);
    last_request_ = Clock::now();
    if (const Entry* known = entries_.Find(key)) entry = *known;
  }
  if (entry && entry->blocklist_version == checker_.blocklist().version() &&
      (entry->tuned || !query.tune) && !(entry->interim && query.no_interim)) {
    if (improve_) Improve(std::move(query), *entry);
    done(entry);
  } else if (query.tune) {
    asked_tuning_.Post(
        [this, query = std::move(query), done = std::move(done)] {
          const int at_once = planner_.device().is_gpu ? kGpuRegionsAtOnce : 1;
          done(BuildBest(query, at_once, [&] {
            return query.cancelled && *query.cancelled
                       ? absl::CancelledError("the request was cancelled")
                       : absl::OkStatus();
          }));
        });
  } else if (query.sized_by_data && IsQuickToPlan(query.model->graph)) {
    PlanNew(query, done);
  } else {
    planning_.Post([this, query = std::move(query), done = std::move(done)] {
      PlanNew(query, done);
    });
  }
}

absl::StatusOr<Choice> PlanCache::ChooseFor(const Query& query, bool quickest) {
  const Goal best = join_ ? Goal::kBest : Goal::kSeparate;
  const Goal goal =
      quickest && improve_ && !query.no_interim ? Goal::kFirstAnswer : best;
  return Choose({query.model->graph, query.inputs, query.sized_by_data}, goal,
                planner_, table_, checker_);
}

void PlanCache::PlanNew(const Query& query,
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

absl::StatusOr<PlanCache::Entry> PlanCache::BuildQuickest(const Query& query) {
  Entry entry;
  RETURN_IF_ERROR(checker_.UntilNoneIsDropped([&]() -> absl::Status {
    ASSIGN_OR_RETURN(const Choice choice, ChooseFor(query, true));
    ASSIGN_OR_RETURN(entry, Build(query, choice));
    return absl::OkStatus();
  }));
  return entry;
}

absl::StatusOr<PlanCache::Entry> PlanCache::Build(const Query& query,
                                                  const Choice& choice) {
  ASSIGN_OR_RETURN(const Plan plan, choice.Linked(planner_.device()));
  if (!checker_.IsChecked(plan)) {
    StartCompiling(plan, kernels_);
    RETURN_IF_ERROR(choice.Check(checker_));
  }
  auto entry = std::make_shared<CachedPlan>();
  ASSIGN_OR_RETURN(entry->executable,
                   Compile(plan, query.model.get(), kernels_));
  if (std::ranges::any_of(choice.regions, &RegionChoice::joined)) {
    WholeRuns runs(query.model, query.inputs, executor_);
    ASSIGN_OR_RETURN(entry->executable,
                     joiner_.Join(choice, entry->executable, runs));
  }
  for (const Node& node : query.model->graph.nodes()) {
    entry->algorithms.emplace_back(node.op->name());
  }
  for (size_t index = 0; index < choice.regions.size(); ++index) {
    const Region& region = choice.covering.regions[index];
    if (region.workload.layer() == nullptr) continue;
    entry->algorithms[region.nodes[0]->id] =
        choice.regions[index].plan.algorithm;
  }
  entry->floor_us = FloorUs(plan, planner_.device().speed);
  entry->interim = choice.interim;
  entry->blocklist_version = choice.blocklist_version;
  entry->tuned = choice.tuned() && !choice.awaits_verdict && !choice.interim;
  entry->host_bytes = entry->executable->HostBytes();
  return entry;
}

absl::Status PlanCache::TuneRegions(const Query& query, const Choice& choice,
                                    bool joined, int at_once,
                                    const std::function<absl::Status()>& pace) {
  std::vector<size_t> pending;
  std::set<std::string> keys;  // Regions with one problem share its winner.
  for (size_t index = 0; index < choice.regions.size(); ++index) {
    const RegionChoice& chosen = choice.regions[index];
    const auto steps = static_cast<double>(chosen.plan.steps.size());
    const bool wanted = joined ? chosen.measured_us < kMostJoinedUs * steps &&
                                     !table_.Find(JoinedKey(chosen))
                               : chosen.awaits_tuning();
    if (wanted && keys.insert(chosen.tuning_key).second)
      pending.push_back(index);
  }
  std::atomic<size_t> next = 0;
  const auto work = [&]() -> absl::Status {
    for (size_t turn = next++; turn < pending.size(); turn = next++) {
      const Region& region = choice.covering.regions[pending[turn]];
      const RegionChoice& chosen = choice.regions[pending[turn]];
      ASSIGN_OR_RETURN(const Ranking allowed,
                       planner_.Rank(region.workload, region.algorithm));
      ASSIGN_OR_RETURN(const Ranking all, planner_.Rank(region.workload, ""));
      Tuner tuner({query.model, region.nodes[0]->id, region.workload, joined},
                  planner_.device(), kernels_, executor_, checker_, pace);
      const absl::StatusOr<Winner> winner = tuner.Tune(
          allowed.Eligible(), all.plans, joined ? chosen.plan.variant : "");
      // No candidate can be joined, so the region keeps its own launches.
      if (joined && absl::IsFailedPrecondition(winner.status())) continue;
      RETURN_IF_ERROR(winner.status());
      table_.Put(joined ? JoinedKey(chosen) : chosen.tuning_key, *winner);
      if (!joined && region.workload.layer() != nullptr) ++tunings_;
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

absl::StatusOr<PlanCache::Entry> PlanCache::TryMegakernels(
    const Query& query, const Choice& choice, const Entry& separate,
    int at_once, const std::function<absl::Status()>& pace) {
  RETURN_IF_ERROR(TuneRegions(query, choice, true, at_once, pace));
  std::map<Goal, Entry> entries;
  const auto join = [&](Goal goal) -> absl::StatusOr<Joiner::Built> {
    ASSIGN_OR_RETURN(Choice other, Choose({query.model->graph, query.inputs,
                                           query.sized_by_data},
                                          goal, planner_, table_, checker_));
    other.awaits_verdict = false;
    ASSIGN_OR_RETURN(entries[goal], Build(query, other));
    return Joiner::Built{std::move(other), entries[goal]->executable};
  };
  WholeRuns runs(query.model, query.inputs, executor_);
  const auto time = [&](const auto& executable) -> absl::StatusOr<double> {
    RETURN_IF_ERROR(pace());
    return runs.Time(executable);
  };
  ASSIGN_OR_RETURN(const Goal best,
                   joiner_.Contest(choice, separate->executable, join, time));
  if (best != Goal::kSeparate) return entries[best];
  ASSIGN_OR_RETURN(const Choice other, ChooseFor(query, false));
  return Build(query, other);
}

absl::StatusOr<PlanCache::Entry> PlanCache::BuildBest(
    const Query& query, int at_once,
    const std::function<absl::Status()>& pace) {
  Entry entry;
  RETURN_IF_ERROR(checker_.UntilNoneIsDropped([&]() -> absl::Status {
    ASSIGN_OR_RETURN(Choice choice, ChooseFor(query, false));
    if (query.tune) {
      RETURN_IF_ERROR(TuneRegions(query, choice, false, at_once, pace));
      ASSIGN_OR_RETURN(choice, ChooseFor(query, false));
    }
    ASSIGN_OR_RETURN(entry, Build(query, choice));
    // So that the switch costs no request a preparation.
    RETURN_IF_ERROR(
        executor_.SubmitAndWait({entry->executable, query.model}).status());
    if (!query.tune || !choice.awaits_verdict) return absl::OkStatus();
    // It serves meanwhile, and starts no other tuning.
    entry->uses = kHotUses;
    Store(query, entry);
    const absl::Status status = joiner_.Guard(choice, [&]() -> absl::Status {
      ASSIGN_OR_RETURN(entry,
                       TryMegakernels(query, choice, entry, at_once, pace));
      return absl::OkStatus();
    });
    if (!status.ok()) entry->uses = 0;
    return absl::IsResourceExhausted(status) ? absl::OkStatus() : status;
  }));
  Store(query, entry);
  return entry;
}

void PlanCache::Store(const Query& query, const Entry& entry) {
  const std::string key = KeyOf(query);
  const MutexLock lock(mutex_);
  const Entry* known = entries_.Find(key);
  if (known != nullptr && (*known)->tuned &&
      (*known)->blocklist_version >= entry->blocklist_version) {
    return;
  }
  Erase(key);
  entries_.Put(key, entry);
  bytes_ += entry->host_bytes;
  const auto& all = entries_.oldest_first();
  while (all.size() > kMaxEntries || (bytes_ > kMaxBytes && all.size() > 1))
    Erase(all.front().first);
}

void PlanCache::Erase(const std::string& key) {
  if (const Entry* known = entries_.Find(key)) bytes_ -= (*known)->host_bytes;
  entries_.Erase(key);
}

void PlanCache::Forget(const Model& model) {
  const MutexLock lock(mutex_);
  const int64_t before = bytes_;
  const auto& all = entries_.oldest_first();
  std::vector<std::string> keys;
  for (const auto& [key, entry] : all) {
    if (key.starts_with(model.id)) keys.push_back(key);
  }
  for (const std::string& key : keys) Erase(key);
  if (before - bytes_ >= kTrimmedBytes) compiling_.Post([] { malloc_trim(0); });
}

void PlanCache::Improve(Query query, const CachedPlan& entry) {
  if (entry.tuned || ++entry.uses != (entry.interim ? kWarmUses : kHotUses)) {
    return;
  }
  query.tune = !entry.interim;
  if (query.tune && query.sized_by_data) return;
  WorkerPool& pool = query.tune ? idle_tuning_ : compiling_;
  if (pool.waiting() >= kMaxQueued) {
    entry.uses = 0;
    return;
  }
  // While it waits, the work does not keep a deleted model's weights alive.
  const std::weak_ptr<const Model> model = std::exchange(query.model, nullptr);
  const auto pace = [this, deadline = Clock::now() + kPatience] {
    return WaitForTurn(deadline);
  };
  pool.Post([this, model, pace, query = std::move(query)]() mutable {
    if (query.tune && !pace().ok()) return;
    query.model = model.lock();
    if (!query.model) return;
    const absl::Status status = BuildBest(query, 1, pace).status();
    if (!status.ok() && !absl::IsCancelled(status)) {
      spdlog::warn("a hot shape keeps its plan: {}", status.message());
    }
  });
}

absl::Status PlanCache::WaitForTurn(Clock::time_point deadline) {
  const Clock::time_point latest =
      planner_.device().is_gpu ? std::max(deadline, Clock::now() + kPause)
                               : Clock::time_point::max();
  MutexLock lock(mutex_);
  while (!stopped_) {
    const Clock::time_point turn = std::min(last_request_ + kQuiet, latest);
    if (Clock::now() >= turn) break;
    stopping_.wait_until(lock, turn);
  }
  return stopped_ ? absl::CancelledError("the engine is stopping")
                  : absl::OkStatus();
}

}  // namespace convd
