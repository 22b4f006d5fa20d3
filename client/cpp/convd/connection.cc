#include "convd/connection.h"

#include <algorithm>
#include <random>
#include <utility>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "absl/time/clock.h"
#include "common/status_macros.h"
#include "convd/local_link.h"
#include "grpcpp/create_channel.h"
#include "grpcpp/generic/generic_stub.h"
#include "grpcpp/impl/codegen/proto_utils.h"

namespace convd::client {
namespace {

using Stub =
    grpc::TemplatedGenericStub<Connection::Message, Connection::Message>;

constexpr std::string_view kRetryAfterUrl = "type.convd/RetryAfterMilliseconds";
constexpr absl::Duration kFirstPause = absl::Milliseconds(50);
constexpr absl::Duration kLongestPause = absl::Seconds(2);
constexpr size_t kLargeRequestBytes = 256 << 10;
constexpr size_t kChunkBytes = 1 << 20;
// For the call ShareMemory. Runs go by gRPC if it takes longer.
constexpr absl::Duration kShareMemoryTimeout = absl::Seconds(2);
constexpr absl::Duration kPauseIfDeclined = absl::Minutes(1);
constexpr absl::Duration kPauseIfFailed = absl::Milliseconds(500);

std::shared_ptr<grpc::Channel> OpenChannel(const std::string& address,
                                           const std::optional<Tls>& tls) {
  grpc::ChannelArguments arguments;
  arguments.SetMaxReceiveMessageSize(-1);  // The server states the limits.
  // A proxy set for the web would otherwise get even the loopback traffic.
  arguments.SetInt(GRPC_ARG_ENABLE_HTTP_PROXY, 0);
  arguments.SetInt(GRPC_ARG_USE_LOCAL_SUBCHANNEL_POOL, 1);
  // Over all the addresses of a name, and soon again over one that comes back.
  arguments.SetLoadBalancingPolicyName("round_robin");
  arguments.SetInt(GRPC_ARG_INITIAL_RECONNECT_BACKOFF_MS, 100);
  arguments.SetInt(GRPC_ARG_MAX_RECONNECT_BACKOFF_MS, 1000);
  arguments.SetInt(GRPC_ARG_DNS_MIN_TIME_BETWEEN_RESOLUTIONS_MS, 5000);
  // While a call waits, a server that is silent for 10 s gets a ping, and 10 s
  // to answer it. Which timeout counts depends on gRPC's release.
  arguments.SetInt(GRPC_ARG_KEEPALIVE_TIME_MS, 10'000);
  arguments.SetInt(GRPC_ARG_KEEPALIVE_TIMEOUT_MS, 10'000);
  arguments.SetInt("grpc.http2.ping_timeout_ms", 10'000);
  arguments.SetInt(GRPC_ARG_HTTP2_MAX_PINGS_WITHOUT_DATA, 0);
  return grpc::CreateCustomChannel(
      address,
      tls ? grpc::SslCredentials({tls->ca, tls->key, tls->cert})
          : grpc::InsecureChannelCredentials(),
      arguments);
}

std::string PathOf(std::string_view method) {
  if (method.starts_with('/')) return std::string(method);
  return absl::StrCat("/convd.v1.ConvService/", method);
}

absl::Status FromGrpc(const grpc::Status& status,
                      const grpc::ClientContext& context) {
  if (status.ok()) return absl::OkStatus();
  absl::Status error(static_cast<absl::StatusCode>(status.error_code()),
                     status.error_message());
  const auto& trailers = context.GetServerTrailingMetadata();
  if (const auto hint = trailers.find("grpc-retry-pushback-ms");
      hint != trailers.end()) {
    error.SetPayload(
        kRetryAfterUrl,
        absl::Cord(std::string_view(hint->second.data(), hint->second.size())));
  }
  return error;
}

absl::Status CheckMessageSize(const Connection::Message& message) {
  const size_t bytes = message.ByteSizeLong();
  if (bytes <= INT32_MAX) return absl::OkStatus();
  return absl::ResourceExhaustedError(absl::StrCat(
      "the request has ", bytes, " bytes, which pass gRPC's 2 GiB"));
}

// gRPC cancels the calls that reach a server as it stops. A proxy resets the
// stream of a server that died in the middle of its reply.
bool IsTransient(const absl::Status& status) {
  return absl::IsUnavailable(status) || absl::IsCancelled(status) ||
         (absl::IsInternal(status) &&
          absl::StrContains(status.message(), "RST_STREAM"));
}

// Makes gRPC's asynchronous operations blocking, one at a time.
class Waiter {
 public:
  ~Waiter() {
    queue_.Shutdown();
    Wait();
  }

  grpc::CompletionQueue* queue() { return &queue_; }
  // Whether the operation succeeded.
  bool Wait() {
    void* tag = nullptr;
    bool ok = false;
    return queue_.Next(&tag, &ok) && ok;
  }

 private:
  grpc::CompletionQueue queue_;
};

}  // namespace

std::optional<absl::Duration> RetryAfter(const absl::Status& status) {
  const auto payload = status.GetPayload(kRetryAfterUrl);
  int64_t count = 0;
  return payload && absl::SimpleAtoi(std::string(*payload), &count)
             ? std::optional(absl::Milliseconds(count))
             : std::nullopt;
}

absl::Status ToStatus(const v1::RunError& error) {
  absl::Status status(static_cast<absl::StatusCode>(error.code()),
                      error.message());
  if (error.retry_after_ms() > 0) {
    status.SetPayload(kRetryAfterUrl,
                      absl::Cord(absl::StrCat(error.retry_after_ms())));
  }
  return status;
}

AsyncRun::~AsyncRun() {
  if (!status.valid()) return;
  context.TryCancel();
  status.wait();
}

Connection::Connection(std::string address, Options options)
    : address_(std::move(address)), options_(std::move(options)) {
  // A channel connects only when it is first used.
  for (auto& channel : channels_) channel = OpenChannel(address_, options_.tls);
}

absl::Time Connection::Deadline() const {
  return absl::Now() + options_.timeout;
}

bool Connection::WouldRetry(const absl::Status& status) const {
  return options_.retries > 0 && IsTransient(status);
}

absl::Status Connection::Call(std::string_view method, const Message& request,
                              Message& response, absl::Time deadline) {
  return Retry([&] { return Attempt(method, request, response, deadline); },
               deadline);
}

absl::StatusOr<v1::Model> Connection::Upload(
    const v1::CreateModelRequest& first, const absl::Cord& chunks,
    absl::Time deadline) {
  v1::CreateModelResponse response;
  const auto attempt = [&]() -> absl::Status {
    Waiter waiter;
    grpc::ClientContext context;
    RETURN_IF_ERROR(Prepare(context, deadline));
    const auto call =
        Stub(channels_[0])
            .PrepareCall(&context, PathOf("CreateModel"), waiter.queue());
    const auto write = [&](const Message& message) {
      call->Write(message, &waiter);
      return waiter.Wait();
    };
    call->StartCall(&waiter);
    // A write fails once the server has refused, and the status says why.
    bool open = waiter.Wait() && write(first);
    for (size_t at = 0; open && at < chunks.size(); at += kChunkBytes) {
      v1::CreateModelRequest message;
      message.set_chunk(chunks.Subcord(at, kChunkBytes));
      open = write(message);
    }
    if (open) {
      call->WritesDone(&waiter);
      waiter.Wait();
      call->Read(&response, &waiter);
      waiter.Wait();
    }
    grpc::Status status;
    call->Finish(&status, &waiter);
    waiter.Wait();
    return FromGrpc(status, context);
  };
  RETURN_IF_ERROR(CheckMessageSize(first));
  RETURN_IF_ERROR(Retry(attempt, deadline));
  return response.model();
}

absl::StatusOr<std::unique_ptr<AsyncRun>> Connection::StartRun(
    const v1::RunRequest& request, absl::Time deadline) {
  auto run = std::make_unique<AsyncRun>();
  RETURN_IF_ERROR(CheckMessageSize(request));
  RETURN_IF_ERROR(Prepare(run->context, deadline));
  const auto ended = std::make_shared<std::promise<absl::Status>>();
  run->status = ended->get_future();
  Stub stub(ChannelFor(request));
  ++calls_in_flight_;
  stub.UnaryCall(
      &run->context, PathOf("Run"), {}, &request, &run->response,
      [this, ended, &context = run->context](const grpc::Status& status) {
        --calls_in_flight_;
        ended->set_value(FromGrpc(status, context));
      });
  return run;
}

std::shared_ptr<LocalLink> Connection::Link(absl::Time deadline) {
  if (!options_.shared_memory) return nullptr;
  const MutexLock lock(link_mutex_);
  if (link_ && !link_->closed()) return link_;
  link_.reset();
  if (absl::Now() < next_link_time_) return nullptr;
  absl::Status status;
  link_ =
      LocalLink::Connect(address_, [&](const v1::ShareMemoryRequest& request) {
        v1::ShareMemoryResponse response;
        status = Attempt("ShareMemory", request, response,
                         std::min(deadline, absl::Now() + kShareMemoryTimeout));
        return status.ok() && response.declined_reason().empty();
      });
  if (!link_) {
    const bool is_final = status.ok() || absl::IsUnimplemented(status);
    next_link_time_ =
        absl::Now() + (is_final ? kPauseIfDeclined : kPauseIfFailed);
  }
  return link_;
}

absl::Status Connection::Prepare(grpc::ClientContext& context,
                                 absl::Time deadline) const {
  if (deadline != absl::InfiniteFuture()) {
    context.set_deadline(absl::ToChronoTime(deadline));
  }
  if (!options_.token) return absl::OkStatus();
  const std::string token(absl::StripAsciiWhitespace(options_.token()));
  // gRPC would end the process for other characters in a header.
  if (token.empty() || !std::ranges::all_of(token, absl::ascii_isgraph)) {
    return absl::InvalidArgumentError(
        "token must be one word of ASCII characters");
  }
  context.AddMetadata("authorization", "Bearer " + token);
  return absl::OkStatus();
}

const std::shared_ptr<grpc::Channel>& Connection::ChannelFor(
    const Message& request) {
  const bool takes_turn =
      calls_in_flight_ > 0 && request.ByteSizeLong() >= kLargeRequestBytes;
  return channels_[takes_turn ? ++turn_ % kLanes : 0];
}

absl::Status Connection::Attempt(std::string_view method,
                                 const Message& request, Message& response,
                                 absl::Time deadline) {
  Waiter waiter;
  grpc::ClientContext context;
  RETURN_IF_ERROR(CheckMessageSize(request));
  RETURN_IF_ERROR(Prepare(context, deadline));
  const auto call =
      Stub(ChannelFor(request))
          .PrepareUnaryCall(&context, PathOf(method), request, waiter.queue());
  ++calls_in_flight_;
  grpc::Status status;
  call->StartCall();
  call->Finish(&response, &status, &waiter);
  waiter.Wait();
  --calls_in_flight_;
  return FromGrpc(status, context);
}

absl::Status Connection::Retry(absl::FunctionRef<absl::Status()> attempt,
                               absl::Time deadline) const {
  absl::Duration longest = kFirstPause;
  for (int failures = 0;; ++failures) {
    absl::Status status = attempt();
    if (!IsTransient(status) || failures >= options_.retries) return status;
    std::random_device random;
    const absl::Duration pause =
        longest * std::uniform_real_distribution(0.6, 1.0)(random);
    if (absl::Now() + pause >= deadline) return status;
    absl::SleepFor(pause);
    longest = std::min(2 * longest, kLongestPause);
  }
}

}  // namespace convd::client
