// What tuning found, for one device, driver and version of the kernels.
#ifndef CONVD_ENGINE_RUNTIME_TUNING_TABLE_H_
#define CONVD_ENGINE_RUNTIME_TUNING_TABLE_H_

#include <filesystem>
#include <optional>
#include <string>

#include "common/lru_map.h"
#include "common/mutex.h"
#include "engine/device/device_info.h"

namespace convd {

struct Winner {
  std::string algorithm;
  std::string variant;
  bool specialized = false;
  double device_us = 0;
};

// Thread-safe, with one lock that is held while the file is read or written.
// Engines may share the file, so Put merges it into the table before it writes.
class TuningTable {
 public:
  // An empty `folder` keeps nothing on disk.
  TuningTable(const DeviceInfo& device, const std::filesystem::path& folder);

  // Keys hold no tab or line break.
  std::optional<Winner> Find(const std::string& key);
  void Put(const std::string& key, const Winner& winner);

 private:
  void MergeFile() ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);

  std::filesystem::path file_;
  Mutex mutex_;
  LruMap<Winner> winners_ ABSL_GUARDED_BY(mutex_);
};

}  // namespace convd

#endif  // CONVD_ENGINE_RUNTIME_TUNING_TABLE_H_
