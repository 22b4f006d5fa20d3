#include "server/rpc/grpc_call.h"

#include <string>

#include "common/status_macros.h"
#include "server/base/seconds.h"
#include "server/memory/admission.h"
#include "server/telemetry/metrics.h"
#include "spdlog/spdlog.h"

namespace convd {

absl::Status AdmitReply(Handlers& handlers,
                        const grpc::ServerContextBase& context,
                        const google::protobuf::MessageLite& reply,
                        Admission::Ticket& ticket) {
  // A smaller reply takes no more memory than its open call does anyway.
  constexpr int64_t kUncountedBytes = 16 << 10;
  const auto bytes = static_cast<int64_t>(reply.ByteSizeLong());
  if (bytes > kUncountedBytes) {
    ASSIGN_OR_RETURN(ticket, handlers.AdmitReply(context.peer(), bytes));
  }
  return absl::OkStatus();
}

grpc::Status CallRecord::End(const absl::Status& status) const {
  // gRPC reports an expired deadline as a cancellation.
  const bool expired = absl::IsCancelled(status) &&
                       context_->deadline() <= std::chrono::system_clock::now();
  const absl::StatusCode code =
      expired ? absl::StatusCode::kDeadlineExceeded : status.code();
  metrics::CountCall(method_, code, SecondsSince(start_));
  if (status.ok()) return grpc::Status::OK;
  spdlog::log(
      absl::IsInternal(status) ? spdlog::level::err : spdlog::level::debug,
      "{} failed with {}: {}", method_, absl::StatusCodeToString(code),
      status.message());
  if (const auto hint = RetryHint(status)) {
    context_->AddTrailingMetadata("grpc-retry-pushback-ms",
                                  std::to_string(hint->count()));
  }
  // Clients drop a status whose metadata passes 8 KiB, and each byte of the
  // message may take three there.
  constexpr size_t kLongestMessage = 2000;
  return {static_cast<grpc::StatusCode>(code),
          std::string(status.message().substr(0, kLongestMessage))};
}

}  // namespace convd
