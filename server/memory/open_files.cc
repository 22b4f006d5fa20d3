#include "server/memory/open_files.h"

#include <sys/resource.h>

#include <algorithm>

namespace convd {

OpenFileShares ShareOpenFiles() {
  // For HTTP connections, and the server's own files and sockets.
  constexpr int64_t kReserved = 96;
  rlimit files{};
  getrlimit(RLIMIT_NOFILE, &files);
  const auto limit =
      static_cast<int64_t>(std::min<rlim_t>(files.rlim_cur, INT32_MAX));
  const int64_t shared = std::max<int64_t>(limit - kReserved, 32);
  return {.limit = limit,
          .connections = shared / 4,
          .models = shared / 2,
          .least_unnamed_models = shared / 32,
          .most_models_at_start = shared - shared / 16,
          .regions = shared / 16};
}

}  // namespace convd
