#include "server/telemetry/logging.h"

#include <memory>
#include <string>

#include "absl/base/no_destructor.h"
#include "absl/log/globals.h"
#include "absl/log/initialize.h"
#include "absl/log/log_sink.h"
#include "absl/log/log_sink_registry.h"
#include "nlohmann/json.hpp"
#include "spdlog/pattern_formatter.h"
#include "spdlog/sinks/stdout_color_sinks.h"
#include "spdlog/spdlog.h"

namespace convd {
namespace {

class JsonMessage final : public spdlog::custom_flag_formatter {
 public:
  void format(const spdlog::details::log_msg& message, const std::tm& /*time*/,
              spdlog::memory_buf_t& line) override {
    const nlohmann::json text =
        std::string(message.payload.data(), message.payload.size());
    line.append(
        text.dump(-1, ' ', false, nlohmann::json::error_handler_t::replace));
  }
  std::unique_ptr<custom_flag_formatter> clone() const override {
    return std::make_unique<JsonMessage>();
  }
};

// Any stranger can make gRPC report a failed handshake, so that is for
// --verbose.
class GrpcLog final : public absl::LogSink {
 public:
  void Send(const absl::LogEntry& entry) override {
    spdlog::log(entry.log_severity() >= absl::LogSeverity::kError
                    ? spdlog::level::err
                    : spdlog::level::debug,
                "grpc: {}", entry.text_message());
  }
};

}  // namespace

void SetUpLog(const LogOptions& options) {
  spdlog::set_default_logger(spdlog::stderr_color_mt("server"));
  if (options.verbose) spdlog::set_level(spdlog::level::debug);
  if (options.json) {
    auto formatter = std::make_unique<spdlog::pattern_formatter>(
        spdlog::pattern_time_type::utc);
    formatter->add_flag<JsonMessage>('*').set_pattern(
        R"({"time":"%Y-%m-%dT%H:%M:%S.%eZ","level":"%l","message":%*})");
    spdlog::set_formatter(std::move(formatter));
  }
  static absl::NoDestructor<GrpcLog> sink;
  absl::InitializeLog();
  absl::SetStderrThreshold(absl::LogSeverityAtLeast::kFatal);
  absl::AddLogSink(&*sink);
}

}  // namespace convd
