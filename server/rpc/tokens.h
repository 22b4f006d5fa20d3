// Bearer tokens, and what each may call.
#ifndef CONVD_SERVER_RPC_TOKENS_H_
#define CONVD_SERVER_RPC_TOKENS_H_

#include <filesystem>
#include <functional>
#include <map>
#include <memory>
#include <stop_token>
#include <string>
#include <string_view>
#include <thread>
#include <utility>
#include <vector>

#include "absl/status/statusor.h"
#include "common/mutex.h"

namespace convd {

// Holds the tokens of --token-file. The file has a token on each line, followed
// by "run" if it may only run and inspect stored models. A file that is missing
// or unreadable has no valid token. No message or log quotes the file.
//
// Thread-safe. A poller thread rereads the file and checks the open streams
// again, so a change takes effect within a second, for those streams too.
//
// In the methods, `method` is a gRPC path, and `authorization` is the value of
// the header of that name.
class Tokens {
 public:
  using OnRevoked = std::function<void(const absl::Status&)>;

  // The file must have tokens and no bad line. An empty path allows every call.
  static absl::StatusOr<std::shared_ptr<Tokens>> Load(
      std::filesystem::path file);

  bool required() const { return !file_.empty(); }

  absl::Status Check(std::string_view method,
                     std::string_view authorization) const;
  // Refuses a "run" token. `action` completes "this token may not ...".
  absl::Status CheckAdmin(std::string_view action,
                          std::string_view authorization) const;

  // Calls `on_revoked` once, with no lock held, if Check starts to fail while
  // the result is kept. The call may race with the result's release.
  std::shared_ptr<void> Watch(std::string method, std::string authorization,
                              OnRevoked on_revoked);

 private:
  enum class Role { kRun, kAdmin };

  struct Watcher {
    std::string method;
    std::string authorization;
    OnRevoked on_revoked;  // The poller clears it as it calls it.
  };

  explicit Tokens(std::filesystem::path file) : file_(std::move(file)) {}

  absl::StatusOr<Role> RoleOf(std::string_view authorization) const;
  // Replaces the tokens with the good lines, and reports the first bad one.
  absl::Status Apply(std::string_view text);
  // The poller's loop. `applied` is the text that is in force.
  void Poll(const std::stop_token& stop, absl::StatusOr<std::string> applied);
  void NotifyRevoked();

  const std::filesystem::path file_;
  mutable Mutex mutex_;
  // Keyed by the token's digest, so that a lookup's time reveals no token.
  std::map<std::string, Role> roles_ ABSL_GUARDED_BY(mutex_);
  std::vector<std::weak_ptr<Watcher>> watchers_ ABSL_GUARDED_BY(mutex_);
  std::jthread poller_;
};

}  // namespace convd

#endif  // CONVD_SERVER_RPC_TOKENS_H_
