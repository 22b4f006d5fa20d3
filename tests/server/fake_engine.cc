// An engine with no device, for the supervisor's tests.
#include "tests/server/fake_engine.h"

#include <sys/prctl.h>

#include <csignal>
#include <cstdint>
#include <cstdlib>
#include <cstring>
#include <map>
#include <memory>
#include <set>

#include "absl/status/status.h"
#include "ipc/channel.h"

namespace convd::fake_engine {
namespace {

using ipc::v1::Reply;
using ipc::v1::Request;

class Engine {
 public:
  void Serve() {
    Request request;
    FileDescriptor attachment;
    while (channel_.Receive(request, &attachment)) Handle(request, attachment);
  }

 private:
  void Handle(const Request& request, const FileDescriptor& attachment) {
    Reply reply;
    switch (request.kind_case()) {
      case Request::KIND_NOT_SET:
        return channel_.Send(reply);
      case Request::kLend:
        regions_[request.lend().handle()] =
            SharedMemory::Map(attachment).value();
        return;
      case Request::kRelease:
        regions_.erase(request.release());
        return;
      case Request::kCancel:
        if (held_.erase(request.cancel()) > 0)
          Answer(request.cancel(), absl::StatusCode::kCancelled);
        return;
      case Request::kRun:
        return Run(request);
      case Request::kOpen:
        reply.mutable_device()->set_id(request.open().device());
        break;
      case Request::kPing:
        reply.mutable_stalls();
        break;
      default:
        break;
    }
    Answer(request.id(), absl::StatusCode::kOk, reply);
  }

  void Run(const Request& request) {
    const std::string_view action = request.run().options().device();
    if (action == kExit) std::_Exit(1);
    if (action == kFault)
      return Answer(request.id(), absl::StatusCode::kInternal);
    if (action == kHold) {
      held_.insert(request.id());
      return;
    }
    const auto region = regions_.find(request.region());
    if (region == regions_.end())
      return Answer(request.id(), absl::StatusCode::kNotFound);
    std::byte* bytes = region->second->bytes().data();
    std::memcpy(bytes + sizeof(int64_t), bytes, sizeof(int64_t));
    Reply reply;
    reply.mutable_report();
    Answer(request.id(), absl::StatusCode::kOk, reply);
  }

  void Answer(uint64_t id, absl::StatusCode code, Reply reply = {}) {
    reply.set_id(id);
    reply.set_code(static_cast<int>(code));
    reply.mutable_counters();
    channel_.Send(reply);
  }

  Channel channel_{FileDescriptor(kEngineSocket)};
  std::map<uint64_t, std::shared_ptr<SharedMemory>> regions_;  // By handle.
  std::set<uint64_t> held_;                                    // Request ids.
};

}  // namespace
}  // namespace convd::fake_engine

int main() {
  // A test that fails may leave the engine stopped, and deaf to its socket.
  prctl(PR_SET_PDEATHSIG, SIGKILL);
  convd::fake_engine::Engine().Serve();
}
