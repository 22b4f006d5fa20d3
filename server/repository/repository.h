// Keeps the models that serve in step with the folder of --models.
#ifndef CONVD_SERVER_REPOSITORY_REPOSITORY_H_
#define CONVD_SERVER_REPOSITORY_REPOSITORY_H_

#include <atomic>
#include <cstdint>
#include <filesystem>
#include <functional>
#include <map>
#include <set>
#include <string>
#include <vector>

#include "absl/status/status.h"
#include "common/mutex.h"
#include "server/memory/admission.h"
#include "server/models/model_store.h"
#include "server/repository/layout.h"
#include "server/repository/loader.h"

namespace convd {

// A model's versions are read, built and warmed while the old ones serve, and
// then replace them in one step. If anything fails, the old ones stay. A name
// from a caller is only compared with those that the folder has, and never
// becomes part of a path. Nothing here writes to the folder.
//
// Thread-safe. Changes take turns on `change_mutex_`, so at most one model is
// being built. `state_mutex_` is held only briefly, so state() never waits.
class Repository {
 public:
  // Makes a version ready for calls, and waits until it is.
  using Warm = std::function<absl::Status(const NamedModel&)>;

  struct ModelState {
    absl::Status status;  // Of the last attempt to load it.
    bool is_loading = false;
    bool is_unloaded = false;  // By a caller. Only Load brings it back.
  };
  struct State {
    std::map<std::string, ModelState> models;  // By name.
    int64_t loads = 0;
    int64_t failures = 0;
  };

  // With no `options.models_dir`, it has no models.
  Repository(const ServeOptions& options, ModelStore& store)
      : options_(options), store_(store) {}

  // Loads every model, without warming it. An error names each one that failed.
  absl::Status Open();
  // Every later load counts its memory in `admission`, and is warmed.
  void BeginServing(Admission& admission, Warm warm);

  // Loads what has changed or has failed, and unloads what has gone.
  void Reload();
  // Like Reload, but it acts only on what the previous poll saw too, since a
  // copy may be under way. It tries files that have failed only if they change.
  void Poll();

  // Both are refused under --read-only.
  absl::Status Load(const std::string& name);
  absl::Status Unload(const std::string& name);

  // Makes a load that is under way, and every later one, fail soon.
  void Stop() { stopped_ = true; }

  State state() const;

 private:
  // What is known of an entry of the folder.
  struct Known {
    // For a .model file that has never loaded, the file's.
    std::string name;
    bool is_served = false;
    std::string tried_stamp;
    std::set<std::string> logged_notes;
    ModelState state;
  };
  using Stamps = std::map<std::filesystem::path, std::string>;

  absl::StatusOr<std::vector<FolderEntry>> Scan() const;
  void Update(bool is_poll) ABSL_EXCLUSIVE_LOCKS_REQUIRED(change_mutex_);
  // Records the outcome, and logs it unless the server is starting.
  absl::Status Attempt(const FolderEntry& entry)
      ABSL_EXCLUSIVE_LOCKS_REQUIRED(change_mutex_);
  absl::Status Switch(const FolderEntry& entry, Known& known)
      ABSL_EXCLUSIVE_LOCKS_REQUIRED(change_mutex_);
  // Waits for room if requests hold what it needs.
  absl::StatusOr<LoadedModel> Build(const FolderEntry& entry) const
      ABSL_EXCLUSIVE_LOCKS_REQUIRED(change_mutex_);
  void Withdraw(Known& known) ABSL_EXCLUSIVE_LOCKS_REQUIRED(change_mutex_);
  absl::Status CheckChangeable() const;
  void PublishState() ABSL_EXCLUSIVE_LOCKS_REQUIRED(change_mutex_);

  const ServeOptions options_;
  ModelStore& store_;
  std::atomic<bool> stopped_ = false;

  Mutex change_mutex_;  // Taken first.
  Admission* admission_ ABSL_GUARDED_BY(change_mutex_) = nullptr;
  Warm warm_ ABSL_GUARDED_BY(change_mutex_);
  std::map<std::filesystem::path, Known> known_ ABSL_GUARDED_BY(change_mutex_);
  Stamps last_seen_ ABSL_GUARDED_BY(change_mutex_);
  absl::Status last_scan_ ABSL_GUARDED_BY(change_mutex_);

  mutable Mutex state_mutex_;
  State state_ ABSL_GUARDED_BY(state_mutex_);
};

}  // namespace convd

#endif  // CONVD_SERVER_REPOSITORY_REPOSITORY_H_
