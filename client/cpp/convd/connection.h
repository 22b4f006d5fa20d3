// gRPC calls by name, with tokens and retries, and the local connection.
#ifndef CONVD_CLIENT_CONNECTION_H_
#define CONVD_CLIENT_CONNECTION_H_

#include <array>
#include <atomic>
#include <cstddef>
#include <future>
#include <memory>
#include <string>
#include <string_view>

#include "absl/functional/function_ref.h"
#include "absl/status/statusor.h"
#include "absl/strings/cord.h"
#include "absl/time/time.h"
#include "common/mutex.h"
#include "convd/options.h"
#include "convd/v1/service.pb.h"
#include "grpcpp/channel.h"
#include "grpcpp/client_context.h"

namespace convd::client {

class LocalLink;

absl::Status ToStatus(const v1::RunError& error);

// One attempt of a Run by gRPC, which goes on while its caller does other work.
// Destroying it cancels the call, and waits for its end.
struct AsyncRun {
  ~AsyncRun();

  grpc::ClientContext context;
  v1::RunResponse response;
  std::shared_future<absl::Status> status;
};

// Thread-safe. Generated stubs are not used, since they would double the time
// that the client takes to compile in each user's build.
class Connection {
 public:
  using Message = google::protobuf::MessageLite;

  Connection(std::string address, Options options);

  // For a call that starts now.
  absl::Time Deadline() const;
  bool WouldRetry(const absl::Status& status) const;

  // `method` is one of ConvService's, or a whole path.
  absl::Status Call(std::string_view method, const Message& request,
                    Message& response, absl::Time deadline);
  // CreateModel: `first`, and then `chunks`.
  absl::StatusOr<v1::Model> Upload(const v1::CreateModelRequest& first,
                                   const absl::Cord& chunks,
                                   absl::Time deadline);
  // `request` and the connection must outlive the result.
  absl::StatusOr<std::unique_ptr<AsyncRun>> StartRun(
      const v1::RunRequest& request, absl::Time deadline);

  // The local connection, or null. Asks the server for one if that is due.
  std::shared_ptr<LocalLink> Link(absl::Time deadline);

 private:
  // One connection carries less than a network or a GPU can take, so large
  // requests that overlap take turns among several.
  static constexpr size_t kLanes = 4;

  absl::Status Prepare(grpc::ClientContext& context, absl::Time deadline) const;
  const std::shared_ptr<grpc::Channel>& ChannelFor(const Message& request);
  absl::Status Attempt(std::string_view method, const Message& request,
                       Message& response, absl::Time deadline);
  absl::Status Retry(absl::FunctionRef<absl::Status()> attempt,
                     absl::Time deadline) const;

  const std::string address_;
  const Options options_;
  std::array<std::shared_ptr<grpc::Channel>, kLanes> channels_;
  std::atomic<int> calls_in_flight_ = 0;
  std::atomic<size_t> turn_ = 0;
  Mutex
      link_mutex_;  // Held while the server is asked, so only one thread asks.
  std::shared_ptr<LocalLink> link_ ABSL_GUARDED_BY(link_mutex_);
  absl::Time next_link_time_ ABSL_GUARDED_BY(link_mutex_);
};

}  // namespace convd::client

#endif  // CONVD_CLIENT_CONNECTION_H_
