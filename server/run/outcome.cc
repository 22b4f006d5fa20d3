#include "server/run/outcome.h"

#include <utility>

#include "server/memory/admission.h"
#include "server/telemetry/metrics.h"
#include "spdlog/spdlog.h"

namespace convd {

std::string_view ShortMessage(const absl::Status& status) {
  // Clients drop a status whose metadata passes 8 KiB, and each byte of the
  // message may take three there.
  constexpr size_t kLongestMessage = 2000;
  return status.message().substr(0, kLongestMessage);
}

v1::RunOutcome ToOutcome(absl::StatusOr<v1::RunResponse> result) {
  v1::RunOutcome outcome;
  if (result.ok()) {
    *outcome.mutable_response() = *std::move(result);
    return outcome;
  }
  v1::RunError& error = *outcome.mutable_error();
  error.set_code(result.status().raw_code());
  error.set_message(ShortMessage(result.status()));
  if (const auto hint = RetryHint(result.status())) {
    error.set_retry_after_ms(hint->count());
  }
  return outcome;
}

void RecordOutcome(std::string_view method, const absl::Status& status,
                   double seconds) {
  metrics::CountCall(method, status.code(), seconds);
  if (status.ok()) return;
  spdlog::log(
      absl::IsInternal(status) ? spdlog::level::err : spdlog::level::debug,
      "{} failed with {}: {}", method, absl::StatusCodeToString(status.code()),
      status.message());
}

}  // namespace convd
