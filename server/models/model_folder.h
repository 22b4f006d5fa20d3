// The models of --models.
#ifndef CONVD_SERVER_MODELS_MODEL_FOLDER_H_
#define CONVD_SERVER_MODELS_MODEL_FOLDER_H_

#include <filesystem>

#include "absl/status/status.h"
#include "server/base/options.h"
#include "server/models/model_store.h"

namespace convd {

// Gives `store` each NAME.onnx of `folder`, and each .model file, as a state
// folder has them. It writes nothing, and any file that fails is an error,
// as is a folder with no model.
absl::Status ProvideModels(const std::filesystem::path& folder,
                           const Limits& limits, ModelStore& store);

}  // namespace convd

#endif  // CONVD_SERVER_MODELS_MODEL_FOLDER_H_
