#include "server/local/local_service.h"

#include <fcntl.h>

#include <algorithm>
#include <cerrno>
#include <string>
#include <system_error>
#include <thread>
#include <utility>

#include "absl/strings/ascii.h"
#include "absl/strings/str_cat.h"
#include "common/invalid.h"
#include "common/status_macros.h"
#include "ipc/unix_socket.h"
#include "server/local/local_connection.h"

namespace convd {
namespace {

constexpr size_t kNameDigits = 32;
constexpr size_t kSecretBytes = 16;
// What a connection counts for, which bounds the threads of all of them.
constexpr int64_t kConnectionBytes = 1 << 20;

absl::Status CheckRequest(const v1::ShareMemoryRequest& request) {
  const std::string& name = request.socket_name();
  if (name.size() != kNameDigits ||
      !std::ranges::all_of(name, absl::ascii_isxdigit)) {
    return Invalid("socket_name must be ", kNameDigits, " hexadecimal digits");
  }
  if (request.secret().size() != kSecretBytes) {
    return Invalid("secret has ", request.secret().size(),
                   " bytes, but must have ", kSecretBytes);
  }
  return absl::OkStatus();
}

// Never waits: a socket that takes no connection now is refused.
absl::StatusOr<FileDescriptor> Dial(const v1::ShareMemoryRequest& request) {
  FileDescriptor client(
      socket(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC | SOCK_NONBLOCK, 0));
  const LocalAddress address(request.socket_name());
  if (!client.valid() ||
      connect(client.get(), address.get(), address.size()) != 0 ||
      SendWithDescriptor(client.get(), request.secret(), -1) < 0 ||
      fcntl(client.get(), F_SETFL, 0) != 0) {
    return absl::ErrnoToStatus(
        errno,
        "the client's socket is out of reach, as from another host or network "
        "namespace");
  }
  return client;
}

}  // namespace

LocalService::~LocalService() {
  MutexLock lock(mutex_);
  open_ = false;
  auto connections = connections_;
  lock.unlock();
  for (const ConnectionPtr& connection : connections) connection->Abort();
  connections.clear();
  lock.lock();
  while (!connections_.empty()) ended_.wait(lock);
}

void LocalService::Start(ListenAddress listening) {
  const MutexLock lock(mutex_);
  listening_ = std::move(listening);
  open_ = true;
}

absl::Status LocalService::Connect(const v1::ShareMemoryRequest& request,
                                   WatchToken watch_token) {
  RETURN_IF_ERROR(CheckRequest(request));
  const MutexLock lock(mutex_);
  if (!open_) return absl::UnavailableError("the server takes no new clients");
  if (!LeadsOnlyTo(listening_, request.address())) {
    return Invalid("the address may lead to a proxy or to other replicas");
  }
  const std::string owner = absl::StrCat("local client ", ++last_client_);
  ASSIGN_OR_RETURN(Admission::Ticket ticket,
                   handlers_.admission().AdmitShared(owner, kConnectionBytes));
  ASSIGN_OR_RETURN(FileDescriptor socket, Dial(request));
  try {
    const auto connection =
        std::make_shared<LocalConnection>(std::move(socket), handlers_, owner);
    auto watch = watch_token(
        [weak = std::weak_ptr(connection)](const absl::Status& /*revoked*/) {
          if (const auto alive = weak.lock()) alive->Abort();
        });
    std::thread(&LocalService::Serve, this, connection, std::move(watch),
                std::move(ticket))
        .detach();
    connections_.insert(connection);
  } catch (const std::system_error& error) {
    return TryAgainLater(absl::StrCat("cannot start a thread: ", error.what()));
  }
  return absl::OkStatus();
}

void LocalService::Drain(std::chrono::system_clock::time_point deadline) {
  MutexLock lock(mutex_);
  open_ = false;
  for (const ConnectionPtr& connection : connections_) connection->Leave();
  ended_.wait_until(lock, deadline,
                    [this]() ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_) {
                      return connections_.empty();
                    });
}

void LocalService::Serve(const ConnectionPtr& connection,
                         std::shared_ptr<void> token_watch,
                         Admission::Ticket ticket) {
  connection->Serve(idle_time_);
  token_watch.reset();
  ticket.reset();
  // The connection's memory is unmapped later, with no lock held. That needs
  // nothing of the server, which may be gone by then.
  const MutexLock lock(mutex_);
  connections_.erase(connection);
  ended_.notify_all();
}

}  // namespace convd
