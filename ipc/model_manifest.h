// A model as the server hands it to an engine: a manifest, and shared memory.
#ifndef CONVD_IPC_MODEL_MANIFEST_H_
#define CONVD_IPC_MODEL_MANIFEST_H_

#include <memory>

#include "absl/status/statusor.h"
#include "convd/ipc/v1/ipc.pb.h"
#include "graph/model.h"
#include "ipc/shared_memory.h"

namespace convd {

// The model whose constants lie in `memory`. It does not check their values.
absl::StatusOr<std::shared_ptr<const Model>> AssembleModel(
    ipc::v1::Model manifest, std::shared_ptr<const SharedMemory> memory);

}  // namespace convd

#endif  // CONVD_IPC_MODEL_MANIFEST_H_
