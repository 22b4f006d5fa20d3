#include "convd/local_link.h"

#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <cstring>
#include <string_view>
#include <system_error>
#include <utility>
#include <vector>

#include "absl/strings/escaping.h"
#include "absl/time/clock.h"
#include "ipc/unix_socket.h"

namespace convd::client {
namespace {

constexpr int64_t kInlineBytes = 16 << 10;  // Such inputs travel in the packet.
constexpr size_t kLargestRequest = 31 << 10;  // Leaves room for releases.
constexpr size_t kReleasesInAPacket = 1024;
constexpr int64_t kSmallestRegion = 8 << 20;
// The server may start on half of such inputs while the rest is copied.
constexpr int64_t kHalvedBytes = 8 << 20;
constexpr int64_t kAlignment = 64;
// A thread takes about as long to start as a tenth of this takes to copy.
constexpr size_t kBytesForAThread = 2 << 20;
constexpr unsigned kMostCopyThreads = 8;
// As gRPC's keepalive: a server that is silent for 10 s gets a ping, and 10 s
// to answer it.
constexpr timeval kTick{.tv_sec = 5};
constexpr int kTicksToPing = 2;
constexpr int kTicksToGiveUp = 4;

int64_t RoomFor(const v1::Tensor& input) {
  const auto bytes = static_cast<int64_t>(input.data().size());
  return (bytes + kAlignment - 1) / kAlignment * kAlignment;
}

void CopyOnThisThread(const absl::Cord& data, char* to) {
  for (const std::string_view chunk : data.Chunks()) {
    std::memcpy(to, chunk.data(), chunk.size());
    to += chunk.size();
  }
}

void Copy(const absl::Cord& data, char* to) {
  static const size_t most_threads =
      std::clamp(std::thread::hardware_concurrency(), 1U, kMostCopyThreads);
  const size_t count =
      std::clamp<size_t>(data.size() / kBytesForAThread, 1, most_threads);
  const size_t piece = data.size() / count;
  std::vector<std::jthread> helpers;
  size_t at = 0;
  try {
    for (; helpers.size() + 1 < count; at += piece) {
      helpers.emplace_back(CopyOnThisThread, data.Subcord(at, piece), to + at);
    }
  } catch (const std::system_error&) {  // NOLINT(bugprone-empty-catch)
    // With no more threads to be had, this one copies the rest.
  }
  CopyOnThisThread(data.Subcord(at, data.size()), to + at);
}

}  // namespace

// The ids to give back, which go with the next packet. Thread-safe.
class LocalLink::Releases {
 public:
  void Add(uint64_t id) {
    const MutexLock lock(mutex_);
    ids_.push_back(id);
  }

  void MoveSomeTo(v1::ClientPacket& packet) {
    const MutexLock lock(mutex_);
    for (size_t count = 0; count < kReleasesInAPacket && !ids_.empty();
         ++count) {
      v1::LocalRequest& request = *packet.add_requests();
      request.set_id(ids_.back());
      request.mutable_release();
      ids_.pop_back();
    }
  }

 private:
  Mutex mutex_;
  std::vector<uint64_t> ids_ ABSL_GUARDED_BY(mutex_);
};

// The memfd of a reply, which is released when this is destroyed.
class LocalLink::Mapping {
 public:
  Mapping(const v1::LocalReply& reply, const FileDescriptor& memfd,
          std::shared_ptr<Releases> releases)
      : id_(reply.id()),
        size_(reply.region_bytes()),
        releases_(std::move(releases)),
        start_(reply.has_outcome()
                   ? mmap(nullptr, size_, PROT_READ, MAP_SHARED, memfd.get(), 0)
                   : mmap(nullptr, size_, PROT_READ | PROT_WRITE,
                          MAP_SHARED | MAP_POPULATE, memfd.get(), 0)) {}
  Mapping(const Mapping&) = delete;
  Mapping& operator=(const Mapping&) = delete;
  ~Mapping() {
    if (valid()) munmap(start_, size_);
    releases_->Add(id_);
  }

  bool valid() const { return start_ != MAP_FAILED; }
  char* data() const { return static_cast<char*>(start_); }
  int64_t size() const { return size_; }

 private:
  const uint64_t id_;
  const int64_t size_;
  const std::shared_ptr<Releases> releases_;
  void* const start_;
};

std::shared_ptr<LocalLink> LocalLink::Connect(
    const std::string& address,
    absl::FunctionRef<bool(const v1::ShareMemoryRequest&)> ask) {
  constexpr size_t kRandomBytes = 16;
  std::string random(2 * kRandomBytes, '\0');
  if (getentropy(random.data(), random.size()) != 0) return nullptr;
  v1::ShareMemoryRequest request;
  request.set_address(address);
  request.set_socket_name(absl::BytesToHexString(random.substr(kRandomBytes)));
  request.set_secret(random.substr(0, kRandomBytes));
  const FileDescriptor listener(
      socket(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC | SOCK_NONBLOCK, 0));
  const LocalAddress name(request.socket_name());
  if (bind(listener.get(), name.get(), name.size()) != 0 ||
      listen(listener.get(), SOMAXCONN) != 0 || !ask(request)) {
    return nullptr;
  }
  // The server's secret is there by now. Other processes may have connected
  // too.
  while (true) {
    FileDescriptor peer(
        accept4(listener.get(), nullptr, nullptr, SOCK_CLOEXEC));
    if (!peer.valid()) return nullptr;
    std::string first(kRandomBytes, '\0');
    if (recv(peer.get(), first.data(), first.size(), MSG_DONTWAIT) ==
            std::ssize(first) &&
        first == request.secret()) {
      return std::make_shared<LocalLink>(std::move(peer));
    }
  }
}

LocalLink::LocalLink(FileDescriptor socket)
    : socket_(std::move(socket)),
      releases_(std::make_shared<Releases>()),
      reader_([this] { ReadReplies(); }) {}

LocalLink::~LocalLink() { shutdown(socket_.get(), SHUT_RDWR); }

std::optional<LocalLink::Started> LocalLink::Start(const v1::RunRequest& run,
                                                   absl::Time deadline) {
  const uint64_t id = ++last_id_;
  v1::LocalRequest request;
  request.set_id(id);
  *request.mutable_run() = run;
  int64_t bytes = 0;
  for (const v1::Tensor& input : run.inputs()) bytes += RoomFor(input);
  if (bytes > kInlineBytes) {
    for (v1::Tensor& input : *request.mutable_run()->mutable_inputs()) {
      request.add_lengths(static_cast<int64_t>(input.data().size()));
      request.add_offsets(INT64_MAX);  // The longest that it can become.
      input.clear_data();
    }
  }
  if (request.ByteSizeLong() > kLargestRequest) return std::nullopt;
  if (bytes <= kInlineBytes) return Started{id, Ask(std::move(request), {})};

  std::optional<Place> place = Reserve(bytes, false);
  if (!place) place = Grow(bytes, deadline);
  if (!place) return std::nullopt;
  request.set_region(place->region->id);
  for (int index = 0; index < run.inputs_size(); ++index) {
    request.set_offsets(index, place->offset);
    place->offset += RoomFor(run.inputs(index));
  }
  const size_t parts = bytes >= kHalvedBytes && HasOneRun() ? 2 : 1;
  for (size_t part = 0; part < parts; ++part) {
    if (part == 1) {
      v1::LocalRequest announcement = request;
      announcement.set_half_copied(true);
      Send(std::move(announcement), MSG_DONTWAIT);
    }
    for (int index = 0; index < run.inputs_size(); ++index) {
      const absl::Cord& data = run.inputs(index).data();
      const size_t start = data.size() * part / parts;
      const size_t end = data.size() * (part + 1) / parts;
      Copy(data.Subcord(start, end - start),
           place->region->memory->data() + request.offsets(index) + start);
    }
  }
  return Started{id, Ask(std::move(request), {.region = place->region})};
}

void LocalLink::Cancel(uint64_t id) {
  v1::LocalRequest request;
  request.set_id(id);
  request.set_cancel(true);
  Send(std::move(request), MSG_DONTWAIT);
}

bool LocalLink::HasOneRun() {
  const MutexLock lock(mutex_);
  int runs = 0;
  for (const Region& region : regions_) runs += region.runs;
  return runs == 1;
}

std::optional<LocalLink::Place> LocalLink::Reserve(int64_t bytes,
                                                   bool takes_new) {
  const MutexLock lock(mutex_);
  for (auto region = regions_.begin(); region != regions_.end(); ++region) {
    if (region->is_new && !takes_new) continue;
    if (region->runs == 0) region->used = 0;
    const int64_t size = region->memory->size();
    // A much larger region is left for the inputs that it was made for.
    const bool suits = size <= 2 * std::max(bytes, kSmallestRegion);
    const bool is_open = region == regions_.begin() || region->runs == 0;
    if (!suits || !is_open || region->used + bytes > size) continue;
    regions_.splice(regions_.begin(), regions_, region);
    region->is_new = false;
    ++region->runs;
    return Place{&*region, std::exchange(region->used, region->used + bytes)};
  }
  return std::nullopt;
}

std::optional<LocalLink::Place> LocalLink::Grow(int64_t bytes,
                                                absl::Time deadline) {
  const MutexLock growing(growth_mutex_);
  if (auto place = Reserve(bytes, true)) return place;
  {
    const MutexLock lock(mutex_);
    if (std::exchange(awaits_region_, true)) return std::nullopt;
    regions_.remove_if([bytes](const Region& region) {
      return region.runs == 0 && region.memory->size() < bytes;
    });
  }
  v1::LocalRequest request;
  request.set_id(++last_id_);
  request.set_allocate_bytes(std::max(bytes, kSmallestRegion));
  // The server has its engines pin a region, and one that is hung may be slow.
  const absl::Duration patience =
      std::min(absl::Seconds(3 + (bytes >> 29)), deadline - absl::Now());
  Ask(std::move(request), {.allocates = true})
      .wait_for(absl::ToChronoMicroseconds(patience));
  return Reserve(bytes, true);
}

std::future<v1::RunOutcome> LocalLink::Ask(v1::LocalRequest request,
                                           Waiting waiting) {
  const uint64_t id = request.id();
  std::future<v1::RunOutcome> outcome = waiting.outcome.get_future();
  {
    const MutexLock lock(mutex_);
    waiting_.emplace(id, std::move(waiting));
  }
  if (!Send(std::move(request), 0)) {
    closed_ = true;
    GiveUp(id);
  }
  return outcome;
}

bool LocalLink::Send(v1::LocalRequest request, int flags) {
  v1::ClientPacket packet;
  // They come first, so that the server can use the same memory for this run. A
  // send that does not wait may fail, and would lose them.
  if (flags == 0) releases_->MoveSomeTo(packet);
  if (request.id() != 0) *packet.add_requests() = std::move(request);
  return packet.requests().empty() ||
         SendWithDescriptor(socket_.get(), packet.SerializeAsString(), -1,
                            flags) >= 0;
}

void LocalLink::Finish(v1::LocalReply reply, const FileDescriptor& memfd) {
  const bool has_memory = reply.region_bytes() > 0;
  const auto memory =
      has_memory ? std::make_shared<Mapping>(reply, memfd, releases_) : nullptr;
  MutexLock lock(mutex_);
  auto entry = waiting_.extract(reply.id());
  if (!entry) return;
  Waiting& waiting = entry.mapped();
  if (waiting.region != nullptr) --waiting.region->runs;
  if (waiting.allocates) {
    awaits_region_ = false;
    if (has_memory && memory->valid()) regions_.push_back({reply.id(), memory});
  }
  lock.unlock();
  v1::RunOutcome& outcome = *reply.mutable_outcome();
  if (has_memory && !memory->valid()) outcome.Clear();
  for (int index = 0; outcome.has_response() && index < reply.offsets_size();
       ++index) {
    const std::string_view bytes(memory->data() + reply.offsets(index),
                                 reply.lengths(index));
    outcome.mutable_response()->mutable_outputs(index)->set_data(
        reply.copy() ? absl::Cord(bytes)
                     : absl::MakeCordFromExternal(bytes, [memory] {}));
  }
  waiting.outcome.set_value(std::move(outcome));
}

void LocalLink::GiveUp(uint64_t id) {
  v1::LocalReply nothing;
  nothing.set_id(id);
  Finish(std::move(nothing), {});
}

void LocalLink::ReadReplies() {
  setsockopt(socket_.get(), SOL_SOCKET, SO_RCVTIMEO, &kTick, sizeof kTick);
  std::string bytes(kLargestPacket, '\0');
  v1::ServerPacket packet;
  for (int silent_ticks = 0; silent_ticks < kTicksToGiveUp;) {
    FileDescriptor memfd;
    const ssize_t size = ReceiveWithDescriptor(socket_.get(), bytes, memfd);
    if (size < 0 && errno == EAGAIN) {
      MutexLock lock(mutex_);
      silent_ticks = waiting_.empty() ? 0 : silent_ticks + 1;
      lock.unlock();
      // An idle link sends the releases that no run has taken along.
      if (silent_ticks == 0) Send({}, 0);
      if (silent_ticks != kTicksToPing) continue;
      v1::LocalRequest ping;
      ping.set_id(++last_id_);
      ping.set_ping(true);
      Send(std::move(ping), MSG_DONTWAIT);
      continue;
    }
    if (size <= 0 ||
        !packet.ParseFromString({bytes.data(), static_cast<size_t>(size)}))
      break;
    silent_ticks = 0;
    for (v1::LocalReply& reply : *packet.mutable_replies()) {
      Finish(std::move(reply), memfd);
    }
  }
  closed_ = true;
  shutdown(socket_.get(), SHUT_RDWR);  // From now on Ask gives up by itself.
  MutexLock lock(mutex_);
  while (!waiting_.empty()) {
    const uint64_t id = waiting_.begin()->first;
    lock.unlock();
    GiveUp(id);
    lock.lock();
  }
  regions_.remove_if([](const Region& region) { return region.runs == 0; });
}

}  // namespace convd::client
