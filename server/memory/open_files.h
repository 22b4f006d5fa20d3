// Divides the limit on open files among the things that hold descriptors.
#ifndef CONVD_SERVER_MEMORY_OPEN_FILES_H_
#define CONVD_SERVER_MEMORY_OPEN_FILES_H_

#include <cstdint>

namespace convd {

// Each model, region and connection holds one descriptor. What the shares leave
// is for requests in flight, probes, logs and engines.
struct OpenFileShares {
  int64_t limit = 0;  // As `ulimit -n` shows it.
  int64_t connections = 0;
  // Named and unnamed together. Named models take precedence.
  int64_t models = 0;
  // The unnamed models that are kept even if named ones fill that share.
  int64_t least_unnamed_models = 0;
  // The named models that a server can start with. They were accepted under
  // another limit, so they may borrow from the other shares.
  int64_t most_models_at_start = 0;
  // Idle regions may hold this many, and so may unread replies, and so may the
  // sockets and regions of local clients.
  int64_t regions = 0;
};

// From the process's current soft limit.
OpenFileShares ShareOpenFiles();

}  // namespace convd

#endif  // CONVD_SERVER_MEMORY_OPEN_FILES_H_
