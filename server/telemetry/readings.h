// The metrics that are read from their owners at each scrape.
#ifndef CONVD_SERVER_TELEMETRY_READINGS_H_
#define CONVD_SERVER_TELEMETRY_READINGS_H_

#include <vector>

#include "server/repository/repository.h"
#include "server/run/handlers.h"
#include "server/telemetry/metrics.h"

namespace convd {

using Readings = std::vector<metrics::Reading>;

// The build, and what the process uses.
Readings ReadProcess();

// The queue, the caches, each device and each named model. A model's series end
// with it, so their number is bounded by --max-named-models.
Readings ReadServer(const Handlers& handlers, const Repository& repository);

}  // namespace convd

#endif  // CONVD_SERVER_TELEMETRY_READINGS_H_
