// From a model's source to the model as it runs.
#ifndef CONVD_SERVER_MODELS_BUILD_MODEL_H_
#define CONVD_SERVER_MODELS_BUILD_MODEL_H_

#include <memory>

#include "absl/status/statusor.h"
#include "graph/memory_meter.h"
#include "graph/passes/list.h"
#include "server/models/model_source.h"
#include "server/models/stored_model.h"

namespace convd {

// Runs the passes, moves the constants to shared memory, and validates their
// values. It frees each constant of `source` once it is done with it, unless
// the caller keeps a copy.
absl::StatusOr<ModelPtr> BuildModel(ModelSource source,
                                    const PassNames& skipped,
                                    const std::shared_ptr<MemoryMeter>& meter);

}  // namespace convd

#endif  // CONVD_SERVER_MODELS_BUILD_MODEL_H_
