#include "server/rest/routes.h"

#include <array>

#include "absl/strings/strip.h"
#include "common/invalid.h"
#include "common/quote.h"
#include "common/status_macros.h"
#include "server/inference/inference_handlers.h"
#include "server/inference/messages.h"

namespace convd {
namespace {

struct Pattern {
  std::string_view method;
  std::string_view path;  // "*" is a model's name, with any version.
  RestCall call;
  std::string_view rpc;
};

// The first that matches counts.
constexpr auto kPatterns = std::to_array<Pattern>({
    {"POST", "/v2/models/*/infer", RestCall::kModelInfer, "ModelInfer"},
    {"GET", "/v2", RestCall::kServerMetadata, "ServerMetadata"},
    {"GET", "/v2/health/live", RestCall::kServerLive, "ServerLive"},
    {"GET", "/v2/health/ready", RestCall::kServerReady, "ServerReady"},
    {"GET", "/v2/models/stats", RestCall::kModelStatistics, "ModelStatistics"},
    {"GET", "/v2/models/*/stats", RestCall::kModelStatistics,
     "ModelStatistics"},
    {"GET", "/v2/models/*/ready", RestCall::kModelReady, "ModelReady"},
    {"GET", "/v2/models/*/config", RestCall::kModelConfig, "ModelConfig"},
    {"GET", "/v2/models/*", RestCall::kModelMetadata, "ModelMetadata"},
    {"POST", "/v2/repository/index", RestCall::kRepositoryIndex,
     "RepositoryIndex"},
    {"POST", "/v2/repository/models/*/load", RestCall::kRepositoryModelLoad,
     "RepositoryModelLoad"},
    {"POST", "/v2/repository/models/*/unload", RestCall::kRepositoryModelUnload,
     "RepositoryModelUnload"},
});

bool Matches(std::string_view pattern, std::string_view path, Route& route) {
  constexpr std::string_view kVersions = "/versions/";
  const size_t star = pattern.find('*');
  if (star == std::string_view::npos) return path == pattern;
  if (!absl::ConsumePrefix(&path, pattern.substr(0, star)) ||
      !absl::ConsumeSuffix(&path, pattern.substr(star + 1)))
    return false;
  const size_t split = path.rfind(kVersions);
  route.model = path.substr(0, split);
  if (split != std::string_view::npos)
    route.version = path.substr(split + kVersions.size());
  return true;
}

absl::Status CheckExtension(std::string_view path) {
  if (path.starts_with("/v2/systemsharedmemory/") ||
      path.starts_with("/v2/cudasharedmemory/"))
    return NoSharedMemoryExtension();
  if (path.ends_with("/trace/setting")) return NoTraceExtension();
  return path == "/v2/logging" ? NoLoggingExtension() : absl::OkStatus();
}

}  // namespace

absl::StatusOr<Route> FindRoute(std::string_view method,
                                std::string_view path) {
  path = absl::StripSuffix(path, "/");
  RETURN_IF_ERROR(CheckExtension(path));
  for (const Pattern& pattern : kPatterns) {
    Route route{pattern.call, pattern.rpc};
    if (!Matches(pattern.path, path, route)) continue;
    if ((method == "HEAD" ? "GET" : method) == pattern.method) return route;
    return Invalid("the method for ", Quote(path), " is ", pattern.method);
  }
  return absl::NotFoundError(
      absl::StrCat("there is no path ", Quote(path),
                   "; inference is a POST to /v2/models/NAME/infer, and the "
                   "metrics are on --http-listen"));
}

}  // namespace convd
