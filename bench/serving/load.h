#ifndef CONVD_BENCH_SERVING_LOAD_H_
#define CONVD_BENCH_SERVING_LOAD_H_

#include "bench/serving/tally.h"

namespace convd {

// Each caller sends one serialized Run through gRPC's C++ client, waits for the
// reply, and sends it again. No reply is parsed.
LoadResult GenerateLoad(const LoadOptions& options);

}  // namespace convd

#endif  // CONVD_BENCH_SERVING_LOAD_H_
