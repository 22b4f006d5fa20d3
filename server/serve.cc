#include "server/serve.h"

#include <semaphore.h>
#include <sys/resource.h>
#include <sys/stat.h>

#include <algorithm>
#include <chrono>
#include <csignal>
#include <future>
#include <memory>
#include <optional>
#include <string>
#include <thread>
#include <utility>

#include "absl/strings/str_cat.h"
#include "absl/time/clock.h"
#include "common/quote.h"
#include "common/status_macros.h"
#include "grpc/event_engine/event_engine.h"
#include "grpcpp/ext/proto_server_reflection_plugin.h"
#include "grpcpp/health_check_service_interface.h"
#include "grpcpp/resource_quota.h"
#include "grpcpp/server.h"
#include "grpcpp/server_builder.h"
#include "server/base/address.h"
#include "server/base/seconds.h"
#include "server/engines/engines.h"
#include "server/inference/service.h"
#include "server/local/local_service.h"
#include "server/memory/heap.h"
#include "server/memory/open_files.h"
#include "server/models/model_store.h"
#include "server/repository/reloader.h"
#include "server/repository/warm_up.h"
#include "server/rest/rest_server.h"
#include "server/rpc/call_token.h"
#include "server/rpc/credentials.h"
#include "server/rpc/grpc_service.h"
#include "server/run/handlers.h"
#include "server/telemetry/monitor.h"
#include "spdlog/spdlog.h"

namespace convd {
namespace {

// For the calls that block: deletions, loads, descriptions and reflection.
constexpr int kMostThreads = 256;
constexpr int kKeepaliveMilliseconds = 120'000;
constexpr int kMostCallsOnAConnection = 1024;
constexpr absl::Duration kTrimInterval = absl::Seconds(5);

void SetUpProcess() {
  // This also keeps a Unix socket to its owner.
  umask(S_IRWXG | S_IRWXO);
  // A log that nobody reads, or a file past its limit, must not end the server.
  std::signal(SIGPIPE, SIG_IGN);
  std::signal(SIGXFSZ, SIG_IGN);
  CatchReloadSignal();
  // Each model and each region holds a file descriptor.
  rlimit files{};
  getrlimit(RLIMIT_NOFILE, &files);
  files.rlim_cur = files.rlim_max;
  setrlimit(RLIMIT_NOFILE, &files);
}

void WarnOfFewOpenFiles(const Limits& limits) {
  const OpenFileShares shares = ShareOpenFiles();
  if (shares.connections >= limits.max_connections &&
      shares.models >= limits.max_named_models + limits.model_cache_count) {
    return;
  }
  spdlog::warn(
      "the limit of {} open files (ulimit -n) leaves room for at most {} "
      "connections and {} models",
      shares.limit, shares.connections, shares.models);
}

sem_t stop_requested;

// A second signal ends the process at once.
void CatchStopSignals() {
  sem_init(&stop_requested, 0, 0);
  struct sigaction action{};
  action.sa_handler = [](int /*signal*/) { sem_post(&stop_requested); };
  action.sa_flags = static_cast<int>(SA_RESTART | SA_RESETHAND);
  sigaction(SIGTERM, &action, nullptr);
  sigaction(SIGINT, &action, nullptr);
}

bool AwaitStop(absl::Duration timeout) {
  const timespec end = absl::ToTimespec(absl::Now() + timeout);
  return sem_timedwait(&stop_requested, &end) == 0;
}

// For each of gRPC and HTTP, which divide the connections' open files.
int64_t MostConnections(const ServeOptions& options) {
  return std::min(
      options.limits.max_connections,
      ShareOpenFiles().connections / (options.rest_listen.empty() ? 1 : 2));
}

void SetLimits(const ServeOptions& options, grpc::ServerBuilder& builder) {
  const Limits& limits = options.limits;
  builder.SetMaxReceiveMessageSize(static_cast<int>(limits.max_message_bytes));
  builder.AddChannelArgument(GRPC_ARG_MAX_ALLOWED_INCOMING_CONNECTIONS,
                             static_cast<int>(MostConnections(options)));
  builder.AddChannelArgument(GRPC_ARG_MAX_CONCURRENT_STREAMS,
                             kMostCallsOnAConnection);
  // A client that reconnects finds new replicas. Its calls in flight go on.
  builder.AddChannelArgument(
      GRPC_ARG_MAX_CONNECTION_AGE_MS,
      static_cast<int>(
          Milliseconds(options.max_connection_age_seconds).count()));
  // So that what a vanished client holds comes back.
  builder.AddChannelArgument(GRPC_ARG_KEEPALIVE_TIME_MS,
                             kKeepaliveMilliseconds);
  // Clients ping to detect a frozen server. By default, gRPC disconnects one
  // that pings more often than every five minutes. Zero means no limit.
  builder.AddChannelArgument(GRPC_ARG_HTTP2_MAX_PING_STRIKES, 0);
  // Messages arrive before they can be admitted or refused.
  const auto bytes =
      static_cast<size_t>(limits.max_queue_bytes) + limits.max_message_bytes;
  builder.SetResourceQuota(
      grpc::ResourceQuota()
          .SetMaxThreads(kMostThreads)
          .Resize(2 * std::clamp<size_t>(bytes, kGiB, INT64_MAX / 2)));
}

// The models of the start are warmed as each engine starts, and later ones
// here.
absl::Status WarmModels(Repository& repository, Handlers& handlers,
                        PictureReader& pictures) {
  for (const NamedModel& named : handlers.store().AllVersions()) {
    if (!named.is_provided) continue;
    const absl::Status status = WarmAsConfigured(named, handlers, pictures);
    if (!status.ok())
      return {status.code(),
              absl::StrCat(LabelOf(named), ": ", status.message())};
  }
  repository.BeginServing(
      handlers.admission(), [&](const NamedModel& named) -> absl::Status {
        RETURN_IF_ERROR(handlers.engines().Warm(named.model));
        return WarmAsConfigured(named, handlers, pictures);
      });
  return absl::OkStatus();
}

absl::Status StartRest(const ServeOptions& options, const HostPort& address,
                       RestServer& rest) {
  const absl::StatusOr<int> port = rest.Start(address);
  if (!port.ok()) {
    return absl::UnavailableError(absl::StrCat("--rest-listen is ",
                                               Quote(options.rest_listen), ": ",
                                               port.status().message()));
  }
  spdlog::info("KServe v2 on {}://{}:{}",
               options.security.tls_cert.empty() ? "http" : "https",
               address.host, *port);
  return absl::OkStatus();
}

void Drain(const ServeOptions& options, grpc::Server& server, RestServer& rest,
           LocalService& local, Engines& engines) {
  engines.WatchHealth(nullptr);
  server.GetHealthCheckService()->Shutdown();
  spdlog::info("stopping");
  std::this_thread::sleep_for(Milliseconds(options.drain_delay_seconds));
  const auto deadline = std::chrono::system_clock::now() +
                        Milliseconds(options.drain_timeout_seconds);
  auto drained =
      std::async(std::launch::async, [&] { server.Shutdown(deadline); });
  const auto rest_drained =
      std::async(std::launch::async, [&] { rest.Drain(deadline); });
  local.Drain(deadline);
  rest_drained.wait();
  // Shutdown waits for every handler, and those may wait for a hung engine.
  drained.wait_until(deadline);
  engines.Stop();
  drained.get();
}

}  // namespace

absl::Status Serve(const ServeOptions& options) {
  ASSIGN_OR_RETURN(ListenAddress address,
                   CheckListen(options.listen, options.security));
  const Security& security = options.security;
  std::optional<HostPort> rest_address;
  if (!options.rest_listen.empty()) {
    ASSIGN_OR_RETURN(
        rest_address,
        CheckHostPort("--rest-listen", options.rest_listen, security));
  }
  SetUpProcess();
  WarnOfFewOpenFiles(options.limits);
  ASSIGN_OR_RETURN(const auto tokens,
                   Tokens::Load(options.security.token_file));
  ASSIGN_OR_RETURN(const auto credentials,
                   MakeCredentials(options.security, tokens));
  Monitor monitor;
  RETURN_IF_ERROR(monitor.Start(options.http_listen));
  ModelStore store(
      options.state_dir / "models", options.limits, options.read_only,
      {options.skipped_passes.begin(), options.skipped_passes.end()});
  RETURN_IF_ERROR(store.Load());
  Repository repository(options, store);
  RETURN_IF_ERROR(repository.Open());
  Engines engines(options, store);
  RETURN_IF_ERROR(engines.Start());
  const auto threads = grpc_event_engine::experimental::GetDefaultEventEngine();
  Handlers handlers(
      options.limits, store, engines,
      [&](std::function<void()> work) { threads->Run(std::move(work)); });
  PictureReader pictures(handlers, options.cores);
  RETURN_IF_ERROR(WarmModels(repository, handlers, pictures));
  InferenceHandlers inference(handlers, repository, pictures);
  RestHandlers rest_handlers(inference, *tokens,
                             /*is_open_loopback=*/!tokens->required() &&
                                 security.tls_cert.empty() &&
                                 !security.insecure);
  RestServer rest(options, MostConnections(options), rest_handlers);
  if (rest_address) RETURN_IF_ERROR(StartRest(options, *rest_address, rest));
  LocalService local(handlers,
                     Milliseconds(options.max_connection_age_seconds));
  const std::unique_ptr<grpc::Service> service =
      MakeGrpcService(handlers, local, *tokens);
  const auto inference_service = MakeInferenceService(inference, *tokens);

  grpc::EnableDefaultHealthCheckService(true);
  grpc::reflection::InitProtoReflectionServerBuilderPlugin();
  grpc::ServerBuilder builder;
  builder.AddListeningPort(address.for_grpc, credentials, &address.port);
  // Or else a second server on the port would take half of the connections.
  builder.AddChannelArgument(GRPC_ARG_ALLOW_REUSEPORT, 0);
  SetLimits(options, builder);
  CheckTokensOfReflection(*tokens, builder);
  builder.RegisterService(service.get());
  builder.RegisterService(inference_service.get());
  CatchStopSignals();
  const std::unique_ptr<grpc::Server> server = builder.BuildAndStart();
  if (!server) {
    return absl::UnavailableError(
        absl::StrCat("cannot listen on ", Quote(options.listen),
                     "; if it is in use, choose another with --listen"));
  }
  local.Start(address);
  engines.WatchHealth([health = server->GetHealthCheckService()](bool serving) {
    health->SetServingStatus("", serving);
    health->SetServingStatus("convd.v1.ConvService", serving);
  });
  const auto watching = monitor.Watch(handlers, repository);
  const Reloader reloader(repository, options.models_poll_seconds);
  spdlog::info("listening on {}",
               options.listen.starts_with("unix:")
                   ? address.for_grpc
                   : absl::StrCat(address.host, ":", address.port));

  while (!AwaitStop(kTrimInterval)) TrimHeap();
  handlers.AnnounceLeaving();
  repository.Stop();
  Drain(options, *server, rest, local, engines);
  return absl::OkStatus();
}

}  // namespace convd
