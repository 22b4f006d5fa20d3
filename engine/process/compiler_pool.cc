#include "engine/process/compiler_pool.h"

#include <sys/wait.h>

#include <algorithm>
#include <chrono>
#include <csignal>
#include <optional>
#include <thread>
#include <utility>

#include "engine/device/discovery.h"
#include "google/protobuf/wrappers.pb.h"
#include "ipc/spawn.h"
#include "spdlog/spdlog.h"

namespace convd {
namespace {

constexpr auto kIdleTime = std::chrono::seconds(5);
constexpr int64_t kMostProcesses = 8;
// A context takes about a sixteenth of this.
constexpr int64_t kDeviceBytesForEach = int64_t{8} << 30;

std::string Describe(const DeviceInfo& device) {
  return device.name + ", " + device.driver;
}

}  // namespace

class CompilerPool::Process {
 public:
  explicit Process(Child child)
      : pid_(child.pid), channel_(std::move(child.socket)) {}
  Process(const Process&) = delete;
  Process& operator=(const Process&) = delete;
  ~Process() {
    kill(pid_, SIGKILL);
    waitpid(pid_, nullptr, 0);
  }

  // An idle process sends nothing, so what can be read is the socket's end.
  bool HasEnded() { return channel_.Await(std::chrono::milliseconds(0)); }
  bool has_answered() const { return has_answered_; }

  // Nothing if the process has ended.
  std::optional<std::string> Compile(const std::string& source) {
    google::protobuf::BytesValue message;
    message.set_value(source);
    channel_.Send(message);
    if (!channel_.Receive(message)) return std::nullopt;
    has_answered_ = true;
    return std::move(*message.mutable_value());
  }

 private:
  const pid_t pid_;
  Channel channel_;
  bool has_answered_ = false;
};

CompilerPool::CompilerPool(const DeviceInfo& device,
                           std::vector<std::string> environment, int limit)
    : command_{"/proc/self/exe", "compile", device.id, Describe(device)},
      environment_(std::move(environment)),
      limit_(limit) {}

CompilerPool::~CompilerPool() = default;

int CompilerPool::DefaultLimit(const DeviceInfo& device, int64_t memory_bytes) {
  if (device.ptx_target == 0) return 0;
  return static_cast<int>(
      std::min<int64_t>({kMostProcesses, std::thread::hardware_concurrency(),
                         memory_bytes / kDeviceBytesForEach}));
}

std::unique_ptr<CompilerPool::Process> CompilerPool::Take() {
  MutexLock lock(mutex_);
  while (limit_ > 0 && busy_ >= limit_) returned_.wait(lock);
  if (limit_ == 0) return nullptr;
  std::erase_if(idle_, [](const auto& process) { return process->HasEnded(); });
  if (idle_.empty()) {
    absl::StatusOr<Child> child = Spawn(command_, environment_);
    if (!child.ok()) return nullptr;
    idle_.push_back(std::make_unique<Process>(*std::move(child)));
  }
  std::unique_ptr<Process> process = std::move(idle_.back());
  idle_.pop_back();
  ++busy_;
  return process;
}

std::string CompilerPool::Compile(const std::string& source) {
  std::unique_ptr<Process> process = Take();
  if (!process) return "";
  std::optional<std::string> binary = process->Compile(source);
  const MutexLock lock(mutex_);
  --busy_;
  if (binary) {
    idle_.push_back(std::move(process));
  } else if (!process->has_answered()) {
    // The device may have no room for it, or allow only one process.
    limit_ = std::max(limit_ - 1, 0);
    spdlog::warn("a compiler process failed to start, which leaves {}", limit_);
  }
  returned_.notify_all();
  return std::move(binary).value_or("");
}

void ServeCompiles(std::string_view device_id, std::string_view description,
                   Channel& channel) {
  const absl::StatusOr<std::shared_ptr<Device>> device = OpenDevice(device_id);
  if (!device.ok() || Describe((*device)->info()) != description) return;
  google::protobuf::BytesValue message;
  while (channel.Await(kIdleTime) && channel.Receive(message)) {
    const auto kernel = (*device)->Compile(message.value());
    message.set_value(kernel.ok() ? (*kernel)->TakeBinary() : "");
    // NVIDIA's binary is PTX. This leaves its machine code in the driver's
    // cache, where the engine then finds it.
    if (kernel.ok()) (*device)->Load(message.value()).IgnoreError();
    channel.Send(message);
  }
}

}  // namespace convd
