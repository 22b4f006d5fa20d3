#include "server/tokens.h"

#include <algorithm>
#include <array>
#include <vector>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_split.h"
#include "absl/strings/strip.h"
#include "common/sha256.h"
#include "common/status_macros.h"
#include "server/read_file.h"
#include "spdlog/spdlog.h"

namespace convd {
namespace {

constexpr size_t kShortestToken = 16;
constexpr std::string_view kScheme = "Bearer ";

bool OnlyRuns(std::string_view method) {
  static constexpr auto kMethods = std::to_array<std::string_view>({
      "/convd.v1.ConvService/Run",
      "/convd.v1.ConvService/RunStream",
      "/convd.v1.ConvService/RunChunked",
      "/convd.v1.ConvService/Explain",
      "/convd.v1.ConvService/GetModel",
      "/convd.v1.ConvService/ListModels",
      "/convd.v1.ConvService/ListDevices",
  });
  return std::ranges::count(kMethods, method) > 0 ||
         method.starts_with("/inference.GRPCInferenceService/") ||
         method.starts_with("/grpc.reflection.");
}

}  // namespace

absl::Status Tokens::Load() {
  const std::scoped_lock lock(mutex_);
  RETURN_IF_ERROR(Reload());
  return run_only_.empty()
             ? absl::InvalidArgumentError("--token-file has no token")
             : absl::OkStatus();
}

absl::Status Tokens::Reload() {
  ASSIGN_OR_RETURN(const std::string text, ReadFile(file_));
  const std::string digest = Sha256(absl::Cord(text));
  if (std::exchange(file_digest_, digest) == digest) return absl::OkStatus();
  run_only_.clear();
  absl::Status status;
  int number = 0;
  for (const std::string_view line :
       absl::StrSplit(absl::StripPrefix(text, "\uFEFF"), '\n')) {
    ++number;
    const std::vector<std::string_view> words =
        absl::StrSplit(line, absl::ByAsciiWhitespace(), absl::SkipEmpty());
    if (words.empty() || words[0].starts_with('#')) continue;
    const bool run_only = words.size() == 2 && words[1] == "run";
    if ((words.size() == 1 || run_only) && words[0].size() >= kShortestToken &&
        std::ranges::all_of(words[0], absl::ascii_isgraph)) {
      run_only_[Sha256(absl::Cord(words[0]))] |= run_only;
    } else {
      status.Update(absl::InvalidArgumentError(absl::StrCat(
          "line ", number, " of --token-file must be a token of at least ",
          kShortestToken, " ASCII characters, and then \"run\" or nothing")));
    }
  }
  spdlog::info("{} tokens are valid", run_only_.size());
  return status;
}

absl::Status Tokens::Check(std::string_view method,
                           std::string_view authorization) {
  if (method.starts_with("/grpc.health.v1.Health/") ||
      method == "/inference.GRPCInferenceService/ServerLive" ||
      method == "/inference.GRPCInferenceService/ServerReady") {
    return absl::OkStatus();
  }
  if (!absl::StartsWithIgnoreCase(authorization, kScheme)) {
    return absl::UnauthenticatedError(
        "this server needs a token, in the header \"authorization: Bearer "
        "TOKEN\"");
  }
  const std::string digest =
      Sha256(absl::Cord(authorization.substr(kScheme.size())));
  const std::scoped_lock lock(mutex_);
  if (const auto now = std::chrono::steady_clock::now(); now >= next_reading_) {
    next_reading_ = now + std::chrono::seconds(1);
    if (const absl::Status status = Reload(); !status.ok()) {
      spdlog::error("{}", status.message());
    }
  }
  const auto found = run_only_.find(digest);
  if (found == run_only_.end())
    return absl::UnauthenticatedError("the token is not valid");
  if (found->second && !OnlyRuns(method)) {
    return absl::PermissionDeniedError(
        "this token may only run and inspect models");
  }
  return absl::OkStatus();
}

}  // namespace convd
