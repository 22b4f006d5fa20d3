// The RunMany RPC.
#ifndef CONVD_SERVER_RPC_RUN_MANY_H_
#define CONVD_SERVER_RPC_RUN_MANY_H_

#include <string>

#include "absl/status/status.h"
#include "convd/v1/service.pb.h"
#include "server/run/handlers.h"

namespace convd {

// Starts every run, and calls back when the last has ended. `peer` names the
// caller's connection, which the early results count against while they wait.
absl::Status StartRunMany(Handlers& handlers, const std::string& peer,
                          const v1::RunManyRequest& request,
                          Call<v1::RunManyResponse> call);

}  // namespace convd

#endif  // CONVD_SERVER_RPC_RUN_MANY_H_
