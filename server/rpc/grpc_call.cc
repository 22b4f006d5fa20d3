#include "server/rpc/grpc_call.h"

#include <string>

#include "common/status_macros.h"
#include "server/base/seconds.h"
#include "server/memory/admission.h"
#include "server/run/outcome.h"

namespace convd {

absl::Status AdmitReply(Handlers& handlers,
                        const grpc::ServerContextBase& context,
                        const google::protobuf::MessageLite& reply,
                        Admission::Ticket& ticket) {
  const auto bytes = static_cast<int64_t>(reply.ByteSizeLong());
  if (bytes > kUncountedReplyBytes) {
    ASSIGN_OR_RETURN(ticket,
                     handlers.admission().AdmitReply(context.peer(), bytes));
  }
  return absl::OkStatus();
}

grpc::Status CallRecord::End(const absl::Status& status) const {
  // gRPC reports an expired deadline as a cancellation.
  const bool expired = absl::IsCancelled(status) &&
                       context_->deadline() <= std::chrono::system_clock::now();
  const absl::StatusCode code =
      expired ? absl::StatusCode::kDeadlineExceeded : status.code();
  RecordOutcome(method_,
                expired ? absl::Status(code, status.message()) : status,
                SecondsSince(start_));
  if (status.ok()) return grpc::Status::OK;
  if (const auto hint = RetryHint(status)) {
    context_->AddTrailingMetadata("grpc-retry-pushback-ms",
                                  std::to_string(hint->count()));
  }
  return {static_cast<grpc::StatusCode>(code),
          std::string(ShortMessage(status))};
}

}  // namespace convd
