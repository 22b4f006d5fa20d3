#include "server/repository/repository.h"

#include <algorithm>
#include <chrono>
#include <utility>

#include "absl/strings/escaping.h"
#include "absl/strings/str_join.h"
#include "common/invalid.h"
#include "common/quote.h"
#include "common/status_macros.h"
#include "server/base/seconds.h"
#include "server/repository/until_admitted.h"
#include "spdlog/spdlog.h"
#include "utf8_validity.h"

namespace convd {
namespace {

// Replies and labels must be UTF-8, which the names of files need not be.
std::string AsUtf8(std::string_view text) {
  return utf8_range::IsStructurallyValid(text) ? std::string(text)
                                               : absl::CEscape(text);
}

absl::Status NotInFolder(const std::string& name) {
  return absl::NotFoundError(
      absl::StrCat("--models has no model ", Quote(name)));
}

}  // namespace

absl::Status Repository::Open() {
  if (options_.models_dir.empty()) return absl::OkStatus();
  const MutexLock lock(change_mutex_);
  ASSIGN_OR_RETURN(const auto entries, Scan());
  std::vector<std::string> failures;
  for (const FolderEntry& entry : entries) {
    last_seen_[entry.path] = entry.stamp;
    if (const absl::Status status = Attempt(entry); !status.ok()) {
      failures.push_back(absl::StrCat("--models has ",
                                      Quote(entry.path.filename().string()),
                                      ": ", status.message()));
    }
  }
  return failures.empty() ? absl::OkStatus()
                          : Invalid(absl::StrJoin(failures, "\n"));
}

void Repository::BeginServing(Admission& admission, Warm warm) {
  const MutexLock lock(change_mutex_);
  admission_ = &admission;
  warm_ = std::move(warm);
}

void Repository::Reload() {
  const MutexLock lock(change_mutex_);
  Update(/*is_poll=*/false);
  spdlog::info("finished reading --models again");
}

void Repository::Poll() {
  const MutexLock lock(change_mutex_);
  Update(/*is_poll=*/true);
}

absl::Status Repository::Load(const std::string& name) {
  RETURN_IF_ERROR(CheckChangeable());
  const MutexLock lock(change_mutex_);
  ASSIGN_OR_RETURN(const auto entries, Scan());
  const auto found = std::ranges::find_if(
      entries, [&](const FolderEntry& entry) ABSL_EXCLUSIVE_LOCKS_REQUIRED(
                   change_mutex_) {
        const auto known = known_.find(entry.path);
        return name ==
               (known == known_.end() ? entry.name : known->second.name);
      });
  if (name.empty() || found == entries.end()) return NotInFolder(name);
  return Attempt(*found);
}

absl::Status Repository::Unload(const std::string& name) {
  RETURN_IF_ERROR(CheckChangeable());
  const MutexLock lock(change_mutex_);
  absl::Status status = NotInFolder(name);
  for (auto& [path, known] : known_) {
    if (known.name != name) continue;
    Withdraw(known);
    known.state = {.is_unloaded = true};
    status = absl::OkStatus();
  }
  PublishState();
  return status;
}

Repository::State Repository::state() const {
  const MutexLock lock(state_mutex_);
  return state_;
}

absl::StatusOr<std::vector<FolderEntry>> Repository::Scan() const {
  if (options_.models_dir.empty()) {
    return absl::FailedPreconditionError(
        "the server has no --models; `convd load` sends it a file");
  }
  return ScanFolder(options_.models_dir);
}

void Repository::Update(bool is_poll) {
  auto entries = Scan();
  // A folder that is empty or unreadable may be a volume that has gone away.
  const bool is_news =
      std::exchange(last_scan_, entries.status()) != entries.status();
  if (!entries.ok()) {
    if (is_poll && !is_news) return;
    spdlog::error("the models stay as they are: {}",
                  entries.status().message());
    const MutexLock lock(state_mutex_);
    ++state_.failures;
    return;
  }
  Stamps seen;
  for (const FolderEntry& entry : *entries) seen[entry.path] = entry.stamp;
  // A model's folder that has lost its files is half copied, and has not gone.
  for (const auto& [path, known] : known_) {
    std::error_code error;
    if (std::filesystem::is_directory(path, error) &&
        seen.emplace(path, "hollow").second) {
      entries->push_back(
          {FolderEntry::Kind::kVersions, path, known.name, {}, seen[path]});
    }
  }
  Stamps before = std::exchange(last_seen_, seen);
  if (!is_poll) before = seen;

  for (const FolderEntry& entry : *entries) {
    if (stopped_ || before[entry.path] != entry.stamp) continue;
    if (const auto found = known_.find(entry.path); found != known_.end()) {
      const ModelState& state = found->second.state;
      const bool again =
          !state.status.ok() && (!is_poll || absl::IsUnavailable(state.status));
      if (state.is_unloaded ||
          (found->second.tried_stamp == entry.stamp && !again))
        continue;
    }
    Attempt(entry).IgnoreError();
  }
  // Last, since a name may have moved from a file that has gone to another.
  for (auto next = known_.begin(); next != known_.end();) {
    const bool is_gone =
        !seen.contains(next->first) && !before.contains(next->first);
    if (is_gone) Withdraw(next->second);
    next = is_gone ? known_.erase(next) : std::next(next);
  }
  PublishState();
}

absl::Status Repository::Attempt(const FolderEntry& entry) {
  Known& known = known_[entry.path];
  if (known.name.empty())
    known.name = AsUtf8(entry.name.empty() ? entry.path.filename().string()
                                           : entry.name);
  known.tried_stamp = entry.stamp;
  known.state.is_loading = true;
  PublishState();
  absl::Status status = Switch(entry, known);
  known.state = {.status = {status.code(), AsUtf8(status.message())},
                 .is_unloaded = known.state.is_unloaded && !status.ok()};
  if (!status.ok() && warm_) {
    spdlog::error("model {} failed to load{}: {}", Quote(known.name),
                  known.is_served ? ", and serves as before" : "",
                  status.message());
  }
  PublishState();
  const MutexLock lock(state_mutex_);
  ++(status.ok() ? state_.loads : state_.failures);
  return known.state.status;
}

absl::Status Repository::Switch(const FolderEntry& entry, Known& known) {
  const auto start = std::chrono::steady_clock::now();
  ASSIGN_OR_RETURN(LoadedModel loaded, Build(entry));
  const std::string name = loaded.versions[0].name;
  if (warm_) {
    ASSIGN_OR_RETURN(const auto now, Scan());
    const auto same = std::ranges::find(now, entry.path, &FolderEntry::path);
    if (same == now.end() || same->stamp != entry.stamp) {
      return absl::AbortedError("its files changed while they were read");
    }
  }
  Known* previous = nullptr;  // An entry that has gone, and served the name.
  for (auto& [path, other] : known_) {
    if (&other == &known || !other.is_served || other.name != name) continue;
    if (std::error_code error; std::filesystem::exists(path, error)) {
      return absl::AlreadyExistsError(
          absl::StrCat("another file has the name ", Quote(name)));
    }
    previous = &other;
  }
  const auto served =
      store_.VersionsOf(name).value_or(std::vector<NamedModel>());
  for (NamedModel& named : loaded.versions) {
    if (warm_) RETURN_IF_ERROR(warm_(named));
    // A version that stays as it is keeps its counts.
    const auto old =
        std::ranges::find(served, named.version, &NamedModel::version);
    if (old != served.end() && old->model == named.model)
      named.statistics = old->statistics;
  }
  RETURN_IF_ERROR(store_.Provide(loaded.versions));
  if (previous != nullptr) previous->is_served = false;
  if (known.name != name) Withdraw(known);
  known.name = name;
  known.is_served = true;
  for (const std::string& note : loaded.notes) {
    if (known.logged_notes.insert(note).second)
      spdlog::warn("model {}: {}", Quote(name), note);
  }
  for (const NamedModel& named : loaded.versions) {
    spdlog::info("loaded {} from {} in {:.2f} s", LabelOf(named),
                 Quote(entry.path.string()), SecondsSince(start));
  }
  return absl::OkStatus();
}

absl::StatusOr<LoadedModel> Repository::Build(const FolderEntry& entry) const {
  Admission::Ticket ticket;
  const auto try_to_admit = [&, admission =
                                    admission_](int64_t bytes) -> absl::Status {
    if (stopped_) return absl::UnavailableError("the server is stopping");
    if (admission == nullptr) return absl::OkStatus();
    if (!ticket) {
      ASSIGN_OR_RETURN(ticket, admission->Admit("--models", 0));
    }
    return admission->Grow(ticket, bytes);
  };
  return LoadEntry(entry, options_.limits, store_, [&](int64_t bytes) {
    return UntilAdmitted([&] { return try_to_admit(bytes); });
  });
}

void Repository::Withdraw(Known& known) {
  if (!std::exchange(known.is_served, false)) return;
  store_.Withdraw(known.name);
  spdlog::info("unloaded model {}", Quote(known.name));
}

absl::Status Repository::CheckChangeable() const {
  if (!options_.read_only) return absl::OkStatus();
  return absl::FailedPreconditionError(
      "the server has --read-only; change its folder, and send it SIGHUP");
}

void Repository::PublishState() {
  std::map<std::string, ModelState> models;
  for (const auto& [path, known] : known_) {
    // Of two entries with one name, the failure is what must be seen.
    ModelState& state = models[known.name];
    if (state.status.ok()) state = known.state;
  }
  const MutexLock lock(state_mutex_);
  state_.models = std::move(models);
}

}  // namespace convd
