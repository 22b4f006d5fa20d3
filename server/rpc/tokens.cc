#include "server/rpc/tokens.h"

#include <algorithm>
#include <array>
#include <chrono>
#include <condition_variable>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "common/sha256.h"
#include "common/status_macros.h"
#include "server/base/text_file.h"
#include "server/base/token_file.h"
#include "spdlog/spdlog.h"

namespace convd {
namespace {

constexpr size_t kShortestToken = 16;
constexpr std::string_view kScheme = "Bearer ";
constexpr std::chrono::milliseconds kPollInterval(250);

bool NeedsNoToken(std::string_view method) {
  return method.starts_with("/grpc.health.v1.Health/") ||
         method == "/inference.GRPCInferenceService/ServerLive" ||
         method == "/inference.GRPCInferenceService/ServerReady";
}

bool OnlyRuns(std::string_view method) {
  static constexpr auto kMethods = std::to_array<std::string_view>({
      "/convd.v1.ConvService/Run",
      "/convd.v1.ConvService/RunStream",
      "/convd.v1.ConvService/RunChunked",
      "/convd.v1.ConvService/RunMany",
      "/convd.v1.ConvService/ShareMemory",
      "/convd.v1.ConvService/Explain",
      "/convd.v1.ConvService/GetModel",
      "/convd.v1.ConvService/ListModels",
      "/convd.v1.ConvService/ListDevices",
  });
  if (method.starts_with("/inference.GRPCInferenceService/RepositoryModel"))
    return false;  // Load and Unload.
  return std::ranges::count(kMethods, method) > 0 ||
         method.starts_with("/inference.GRPCInferenceService/") ||
         method.starts_with("/grpc.reflection.");
}

}  // namespace

absl::StatusOr<std::shared_ptr<Tokens>> Tokens::Load(
    std::filesystem::path file) {
  std::shared_ptr<Tokens> tokens(new Tokens(std::move(file)));
  if (!tokens->required()) return tokens;
  ASSIGN_OR_RETURN(const std::string text, ReadTextFile(tokens->file_));
  RETURN_IF_ERROR(tokens->Apply(text));
  if (const MutexLock lock(tokens->mutex_); tokens->roles_.empty()) {
    return absl::InvalidArgumentError("--token-file has no token");
  }
  tokens->poller_ =
      std::jthread([self = tokens.get(), text](const std::stop_token& stop) {
        self->Poll(stop, text);
      });
  return tokens;
}

absl::Status Tokens::Apply(std::string_view text) {
  std::map<std::string, Role> roles;
  absl::Status status;
  for (const auto& [number, words] : ParseTokenLines(text)) {
    const bool run_only = words.size() == 2 && words[1] == "run";
    if ((words.size() == 1 || run_only) && words[0].size() >= kShortestToken &&
        std::ranges::all_of(words[0], absl::ascii_isgraph)) {
      // A token that is listed twice gets the lesser role.
      const auto entry =
          roles.emplace(Sha256(absl::Cord(words[0])), Role::kAdmin).first;
      if (run_only) entry->second = Role::kRun;
    } else {
      status.Update(absl::InvalidArgumentError(absl::StrCat(
          "line ", number, " of --token-file must be a token of at least ",
          kShortestToken, " ASCII characters, and then \"run\" or nothing")));
    }
  }
  spdlog::info("{} tokens are valid", roles.size());
  const MutexLock lock(mutex_);
  roles_ = std::move(roles);
  return status;
}

void Tokens::Poll(const std::stop_token& stop,
                  absl::StatusOr<std::string> applied) {
  std::mutex unshared;
  std::unique_lock lock(unshared);
  std::condition_variable_any timer;
  absl::StatusOr<std::string> previous = applied;
  while (!timer.wait_for(lock, stop, kPollInterval,
                         [&] { return stop.stop_requested(); })) {
    const absl::StatusOr<std::string> text = ReadTextFile(file_);
    // A file is briefly empty or absent while an editor saves it, so a change
    // counts once two readings agree.
    const bool settled = std::exchange(previous, text) == text;
    // Running out of file descriptors says nothing about the file.
    if (settled && text != applied &&
        !absl::IsResourceExhausted(text.status())) {
      applied = text;
      absl::Status status = text.status();
      status.Update(Apply(text.value_or("")));
      if (!status.ok()) spdlog::error("{}", status.message());
    }
    NotifyRevoked();
  }
}

void Tokens::NotifyRevoked() {
  MutexLock lock(mutex_);
  std::erase_if(watchers_, [](const auto& weak) { return weak.expired(); });
  const std::vector<std::weak_ptr<Watcher>> watchers = watchers_;
  lock.unlock();
  for (const auto& weak : watchers) {
    const std::shared_ptr<Watcher> watcher = weak.lock();
    if (!watcher || !watcher->on_revoked) continue;
    const absl::Status status = Check(watcher->method, watcher->authorization);
    if (!status.ok()) std::exchange(watcher->on_revoked, nullptr)(status);
  }
}

std::shared_ptr<void> Tokens::Watch(std::string method,
                                    std::string authorization,
                                    OnRevoked on_revoked) {
  if (!required()) return nullptr;
  auto watcher = std::make_shared<Watcher>(Watcher{
      std::move(method), std::move(authorization), std::move(on_revoked)});
  const MutexLock lock(mutex_);
  watchers_.push_back(watcher);
  return watcher;
}

absl::StatusOr<Tokens::Role> Tokens::RoleOf(
    std::string_view authorization) const {
  if (!required()) return Role::kAdmin;
  if (!absl::StartsWithIgnoreCase(authorization, kScheme)) {
    return absl::UnauthenticatedError(
        "this server needs a token, in the header \"authorization: Bearer "
        "TOKEN\"");
  }
  const std::string digest =
      Sha256(absl::Cord(authorization.substr(kScheme.size())));
  const MutexLock lock(mutex_);
  const auto found = roles_.find(digest);
  if (found != roles_.end()) return found->second;
  return absl::UnauthenticatedError("the token is not valid");
}

absl::Status Tokens::Check(std::string_view method,
                           std::string_view authorization) const {
  if (NeedsNoToken(method)) return absl::OkStatus();
  return OnlyRuns(method) ? RoleOf(authorization).status()
                          : CheckAdmin("make this call", authorization);
}

absl::Status Tokens::CheckAdmin(std::string_view action,
                                std::string_view authorization) const {
  ASSIGN_OR_RETURN(const Role role, RoleOf(authorization));
  if (role == Role::kAdmin) return absl::OkStatus();
  return absl::PermissionDeniedError(
      absl::StrCat("this token may not ", action,
                   ": it may only run and inspect stored models"));
}

}  // namespace convd
