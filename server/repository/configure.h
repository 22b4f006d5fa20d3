// Checks a configuration against a model, and applies it.
#ifndef CONVD_SERVER_REPOSITORY_CONFIGURE_H_
#define CONVD_SERVER_REPOSITORY_CONFIGURE_H_

#include "absl/status/statusor.h"
#include "server/models/model_interface.h"
#include "server/repository/config.h"

namespace convd {

// The outputs have their `label_file`, but no labels yet.
absl::StatusOr<ModelInterface> Configure(const StoredModel& model,
                                         const Config& config);

}  // namespace convd

#endif  // CONVD_SERVER_REPOSITORY_CONFIGURE_H_
