#ifndef CONVD_BENCH_SERVING_FLOOD_H_
#define CONVD_BENCH_SERVING_FLOOD_H_

#include "bench/serving/tally.h"

namespace convd {

// Sends one serialized Run `rate` times a second, whatever the replies say,
// with at most `callers` in flight.
//
// It speaks HTTP/2 itself. gRPC's client spends as long on a call as the server
// does on refusing it, so on shared cores it cannot offer twice a quick model's
// peak rate.
LoadResult Flood(const LoadOptions& options, double rate);

}  // namespace convd

#endif  // CONVD_BENCH_SERVING_FLOOD_H_
