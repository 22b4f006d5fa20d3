// Runs through a Unix socket and shared memory: see convd/v1/local.proto.
#ifndef CONVD_CLIENT_LOCAL_LINK_H_
#define CONVD_CLIENT_LOCAL_LINK_H_

#include <atomic>
#include <cstdint>
#include <future>
#include <list>
#include <memory>
#include <optional>
#include <string>
#include <thread>
#include <unordered_map>

#include "absl/functional/function_ref.h"
#include "absl/time/time.h"
#include "common/mutex.h"
#include "convd/v1/local.pb.h"
#include "ipc/file_descriptor.h"

namespace convd::client {

// Callers copy their inputs and send their packets themselves. One thread reads
// the replies, and fulfils the promise that `waiting_` has for each. Nothing
// here retries: a run whose socket closes ends with an empty outcome, and its
// caller sends it by gRPC.
//
// Inputs lie one after another in a region, so that a batch of them is uploaded
// in few pieces. A region starts afresh when none of its runs is open.
//
// Thread-safe. `mutex_` is never held during a copy or a send.
class LocalLink {
 public:
  struct Started {
    uint64_t id = 0;
    std::future<v1::RunOutcome> outcome;
  };

  // `ask` makes the call ShareMemory, and says whether the server connected.
  // Returns null if it did not.
  static std::shared_ptr<LocalLink> Connect(
      const std::string& address,
      absl::FunctionRef<bool(const v1::ShareMemoryRequest&)> ask);

  explicit LocalLink(FileDescriptor socket);
  ~LocalLink();

  // It takes no more runs, though replies may still come.
  bool closed() const { return closed_; }

  // Copies the inputs. Returns nothing if the run cannot go this way.
  std::optional<Started> Start(const v1::RunRequest& run, absl::Time deadline);
  void Cancel(uint64_t id);

 private:
  class Mapping;
  class Releases;

  struct Region {
    uint64_t id = 0;
    std::shared_ptr<Mapping> memory;
    int64_t used = 0;
    int runs = 0;        // Those that are open.
    bool is_new = true;  // Whether no run has had a place in it.
  };

  struct Waiting {
    std::promise<v1::RunOutcome> outcome;
    Region* region = nullptr;  // Holds the run's inputs.
    bool allocates = false;
  };

  struct Place {
    Region* region = nullptr;
    int64_t offset = 0;
  };

  // Whether only one run has a place in a region.
  bool HasOneRun();
  // Only Grow `takes_new` regions, or another thread could fill the one that it
  // waits for.
  std::optional<Place> Reserve(int64_t bytes, bool takes_new);
  // As Reserve, but it asks for a new region, and waits a little for it.
  std::optional<Place> Grow(int64_t bytes, absl::Time deadline);
  std::future<v1::RunOutcome> Ask(v1::LocalRequest request, Waiting waiting);
  // Sends `request` if it has an id, with the releases that have piled up.
  bool Send(v1::LocalRequest request, int flags);
  void Finish(v1::LocalReply reply, const FileDescriptor& memfd);
  void GiveUp(uint64_t id);
  void ReadReplies();

  const FileDescriptor socket_;
  const std::shared_ptr<Releases> releases_;  // Outputs may outlive the link.
  std::atomic<bool> closed_ = false;
  std::atomic<uint64_t> last_id_ = 0;
  Mutex growth_mutex_;  // So that callers do not each ask for a region at once.
  Mutex mutex_;
  std::unordered_map<uint64_t, Waiting> waiting_ ABSL_GUARDED_BY(mutex_);
  // The one that is being filled comes first.
  std::list<Region> regions_ ABSL_GUARDED_BY(mutex_);
  bool awaits_region_ ABSL_GUARDED_BY(mutex_) = false;
  std::jthread reader_;
};

}  // namespace convd::client

#endif  // CONVD_CLIENT_LOCAL_LINK_H_
