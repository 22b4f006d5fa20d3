// How much memory the server may count on.
#ifndef CONVD_SERVER_MEMORY_HOST_MEMORY_H_
#define CONVD_SERVER_MEMORY_HOST_MEMORY_H_

#include <cstdint>
#include <filesystem>

#include "server/base/options.h"

namespace convd {

// The least of the machine's available memory and the limits of the process's
// control groups, of either version. `root` stands for "/".
int64_t HostMemoryBytes(const std::filesystem::path& root = "/");

// The default limits, lowered so that the budgets fit in `host_bytes` together.
Limits LimitsFor(int64_t host_bytes);

}  // namespace convd

#endif  // CONVD_SERVER_MEMORY_HOST_MEMORY_H_
