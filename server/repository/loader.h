// Reads one model of --models from its files.
#ifndef CONVD_SERVER_REPOSITORY_LOADER_H_
#define CONVD_SERVER_REPOSITORY_LOADER_H_

#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "graph/memory_meter.h"
#include "server/models/model_store.h"
#include "server/repository/layout.h"

namespace convd {

struct LoadedModel {
  std::vector<NamedModel> versions;  // In ascending order, and at least one.
  std::vector<std::string> notes;    // For the log.
};

// It builds the versions that are to serve, and does not give them to `store`.
// It calls `admit` before each allocation, and gives up if that fails.
absl::StatusOr<LoadedModel> LoadEntry(const FolderEntry& entry,
                                      const Limits& limits, ModelStore& store,
                                      const AdmitMemory& admit);

}  // namespace convd

#endif  // CONVD_SERVER_REPOSITORY_LOADER_H_
