// The models of a server: durable named ones, and a cache of unnamed ones.
#ifndef CONVD_SERVER_MODELS_MODEL_STORE_H_
#define CONVD_SERVER_MODELS_MODEL_STORE_H_

#include <cstdint>
#include <filesystem>
#include <map>
#include <set>
#include <string>
#include <string_view>
#include <vector>

#include "absl/status/statusor.h"
#include "common/lru_map.h"
#include "common/mutex.h"
#include "convd/v1/service.pb.h"
#include "server/base/options.h"
#include "server/models/build_model.h"
#include "server/models/model_file.h"

namespace convd {

struct NamedModel {
  std::string name;
  ModelPtr model;
};

absl::Status ValidateModelName(std::string_view name);

// Named models are written to disk before they are served, and stay until they
// are deleted. Unnamed ones are kept in memory only, and the least recently
// used make way for new ones. Thread-safe once loaded. Writers take turns on
// `disk_mutex_` and hold `mutex_` only to publish the result, so lookups never
// wait for the disk.
class ModelStore {
 public:
  ModelStore(std::filesystem::path folder, const Limits& limits, bool read_only,
             PassNames skipped_passes);

  // Reads the folder. A file that fails is logged, and the rest load.
  absl::Status Load();
  // Before any use: adds a model that no caller may replace or delete.
  absl::Status Provide(const NamedModel& named);
  bool IsProvided(const std::string& name) const {
    return provided_.contains(name);
  }
  absl::Status CheckWritable(const std::string& name) const;

  struct Counts {
    int64_t named = 0;
    int64_t cached_bytes = 0;
    int64_t hits = 0;
    int64_t misses = 0;
    int64_t evictions = 0;
  };
  Counts counts() const;

  absl::StatusOr<ModelPtr> Find(const v1::ModelRef& ref);
  // A model that is stored already, or else a new one.
  absl::StatusOr<ModelPtr> FindOrBuild(
      ModelSource source, const std::shared_ptr<MemoryMeter>& meter);
  // The model of a .model file, wherever that is.
  absl::StatusOr<NamedModel> Open(const std::filesystem::path& path) const;

  // Up to `count` named models, in order, from the first name past `after`.
  std::vector<NamedModel> List(const std::string& after, int64_t count) const;

  // Evicts the least recently used unnamed models to make room.
  absl::Status Cache(const ModelPtr& model);
  // Creates or replaces. It waits for the disk, as does deleting by name.
  absl::Status Save(const NamedModel& named, const ModelSource& source);
  absl::Status Delete(const v1::ModelRef& ref);

 private:
  void LoadFile(const std::filesystem::path& path);
  ModelPtr FindById(const std::string& id);
  // `file_share` is the most named models that the open files allow.
  absl::Status CheckRoomFor(const NamedModel& named, int64_t file_share) const;
  void EvictToFit() ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  // False if there is no such unnamed model.
  bool Evict(const std::string& id) ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);

  const std::filesystem::path folder_;
  const Limits limits_;
  const bool read_only_;
  const PassNames skipped_passes_;
  std::set<std::string> provided_;
  std::set<std::filesystem::path> unreadable_;  // Never to be overwritten.

  Mutex disk_mutex_;  // Orders changes of named models. Taken first.
  mutable Mutex mutex_;
  std::map<std::string, ModelPtr> named_ ABSL_GUARDED_BY(mutex_);
  LruMap<ModelPtr> unnamed_ ABSL_GUARDED_BY(mutex_);  // By id.
  int64_t unnamed_bytes_ ABSL_GUARDED_BY(mutex_) = 0;
  int64_t hits_ ABSL_GUARDED_BY(mutex_) = 0;
  int64_t misses_ ABSL_GUARDED_BY(mutex_) = 0;
  int64_t evictions_ ABSL_GUARDED_BY(mutex_) = 0;
};

}  // namespace convd

#endif  // CONVD_SERVER_MODELS_MODEL_STORE_H_
