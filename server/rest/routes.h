// Which of the protocol's calls an HTTP request means.
#ifndef CONVD_SERVER_REST_ROUTES_H_
#define CONVD_SERVER_REST_ROUTES_H_

#include <cstdint>
#include <string>
#include <string_view>

#include "absl/status/statusor.h"

namespace convd {

enum class RestCall : uint8_t {
  kServerLive,
  kServerReady,
  kServerMetadata,
  kModelReady,
  kModelMetadata,
  kModelConfig,
  kModelStatistics,
  kModelInfer,
  kRepositoryIndex,
  kRepositoryModelLoad,
  kRepositoryModelUnload,
};

struct Route {
  RestCall call = RestCall::kServerLive;
  std::string_view rpc;  // The same call's name in gRPC. It is a literal.
  std::string model;
  std::string version;
};

// `path` has its percent signs decoded. A model's name may have slashes.
absl::StatusOr<Route> FindRoute(std::string_view method, std::string_view path);

}  // namespace convd

#endif  // CONVD_SERVER_REST_ROUTES_H_
