// One caller of the C++ client, for bench/ways.py. client/go/internal/calls is
// the same program in Go.
#ifndef CONVD_BENCH_SERVING_CALLS_H_
#define CONVD_BENCH_SERVING_CALLS_H_

#include <string>

#include "absl/status/statusor.h"
#include "convd/client.h"

namespace convd {

// The model that `request` names by id, through a new client that never
// retries.
client::Model ModelOf(const v1::RunRequest& request, const std::string& address,
                      bool shared_memory);

struct CallsOptions {
  std::string address;
  bool shared_memory = true;
  v1::RunManyRequest requests;  // Of one model and one input. They take turns.
  int window = 0;               // Of Map. 0 calls Run instead.
  double seconds = 1;           // After a warm-up of half as long.
};

struct CallsResult {
  double calls_per_second = 0;
  double median_us = 0;         // From one reply to the next.
  v1::RunManyResponse replies;  // The last for each request.
};

absl::StatusOr<CallsResult> TimeCalls(const CallsOptions& options);

}  // namespace convd

#endif  // CONVD_BENCH_SERVING_CALLS_H_
