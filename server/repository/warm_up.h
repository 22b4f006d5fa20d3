// Makes a version of a model ready for its first call.
#ifndef CONVD_SERVER_REPOSITORY_WARM_UP_H_
#define CONVD_SERVER_REPOSITORY_WARM_UP_H_

#include "absl/status/status.h"
#include "server/run/handlers.h"
#include "server/run/picture_reader.h"

namespace convd {

// Compiles the steps for its pictures, and tunes the shapes that its
// configuration names, on every device. It waits for the engines.
absl::Status WarmAsConfigured(const NamedModel& named, Handlers& handlers,
                              PictureReader& pictures);

}  // namespace convd

#endif  // CONVD_SERVER_REPOSITORY_WARM_UP_H_
