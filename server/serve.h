// `convd serve`.
#ifndef CONVD_SERVER_SERVE_H_
#define CONVD_SERVER_SERVE_H_

#include "absl/status/status.h"
#include "server/base/options.h"

namespace convd {

// Serves until SIGTERM or SIGINT.
absl::Status Serve(const ServeOptions& options);

}  // namespace convd

#endif  // CONVD_SERVER_SERVE_H_
