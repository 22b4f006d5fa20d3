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

struct ModelInterface;
class ModelStatistics;

// One version of a name. A request keeps a copy, so a switch of versions never
// disturbs it. For an unnamed model, all but `model` are as they start.
struct NamedModel {
  std::string name;
  ModelPtr model;
  int64_t version = 1;       // Only the models of --models have others.
  bool is_provided = false;  // By --models.
  // The store fills these in, where they are null.
  std::shared_ptr<const ModelInterface> interface;
  std::shared_ptr<ModelStatistics> statistics;
};

// `model "NAME" version 2`, for messages.
std::string LabelOf(const NamedModel& named);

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
  // Gives a name these versions, all at once and in place of those that it has.
  // CreateModel and DeleteModel may not change it. They are in ascending order.
  absl::Status Provide(std::vector<NamedModel> versions);
  // Removes a name, if it is provided.
  void Withdraw(const std::string& name);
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
  // Like Find. It gives the highest version of a name, and for an id the name
  // that has it, if one does.
  absl::StatusOr<NamedModel> Resolve(const v1::ModelRef& ref);
  // In ascending order, and at least one.
  absl::StatusOr<std::vector<NamedModel>> VersionsOf(
      const std::string& name) const;
  // A model that is stored already, or else a new one.
  absl::StatusOr<ModelPtr> FindOrBuild(
      ModelSource source, const std::shared_ptr<MemoryMeter>& meter);
  // The model of a .model file, wherever that is.
  absl::StatusOr<NamedModel> Open(const std::filesystem::path& path) const;

  // Up to `count` named models, in order, from the first name past `after`.
  // It gives the highest version of each.
  std::vector<NamedModel> List(const std::string& after, int64_t count) const;
  std::vector<NamedModel> AllVersions() const;

  // Evicts the least recently used unnamed models to make room.
  absl::Status Cache(const ModelPtr& model);
  // Creates or replaces. It waits for the disk, as does deleting by name.
  absl::Status Save(const NamedModel& named, const ModelSource& source);
  absl::Status Delete(const v1::ModelRef& ref);

 private:
  void LoadFile(const std::filesystem::path& path);
  NamedModel FindById(
      const std::string& id);  // With no model if there is none.
  bool IsProvided(const std::string& name) const;
  // `file_share` is the most named models that the open files allow.
  absl::Status CheckRoomFor(const std::vector<NamedModel>& versions,
                            int64_t file_share) const;
  // No versions remove the name.
  void Publish(const std::string& name, std::vector<NamedModel> versions)
      ABSL_LOCKS_EXCLUDED(mutex_);
  void EvictToFit() ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  // False if there is no such unnamed model.
  bool Evict(const std::string& id) ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);

  const std::filesystem::path folder_;
  const Limits limits_;
  const bool read_only_;
  const PassNames skipped_passes_;
  std::set<std::filesystem::path> unreadable_;  // Never to be overwritten.

  Mutex disk_mutex_;  // Orders changes of named models. Taken first.
  mutable Mutex mutex_;
  // The versions of each name, in ascending order.
  std::map<std::string, std::vector<NamedModel>> named_ ABSL_GUARDED_BY(mutex_);
  int64_t version_count_ ABSL_GUARDED_BY(mutex_) = 0;  // Of all names.
  LruMap<ModelPtr> unnamed_ ABSL_GUARDED_BY(mutex_);   // By id.
  int64_t unnamed_bytes_ ABSL_GUARDED_BY(mutex_) = 0;
  int64_t hits_ ABSL_GUARDED_BY(mutex_) = 0;
  int64_t misses_ ABSL_GUARDED_BY(mutex_) = 0;
  int64_t evictions_ ABSL_GUARDED_BY(mutex_) = 0;
};

}  // namespace convd

#endif  // CONVD_SERVER_MODELS_MODEL_STORE_H_
