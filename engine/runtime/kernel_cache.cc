#include "engine/runtime/kernel_cache.h"

#include <algorithm>
#include <chrono>
#include <utility>

#include "absl/strings/str_cat.h"
#include "common/sha256.h"
#include "common/status_macros.h"
#include "engine/runtime/crash_note.h"
#include "engine/source/source.h"

namespace convd {
namespace {

constexpr size_t kMaxKernels = 4096;
// A kernel's file is one of these, and then the driver's binary if it has one.
constexpr char kChecked = '+';
constexpr char kUnchecked = '?';

// Null if the driver does not take the binary.
std::shared_ptr<DeviceKernel> TryToLoad(Device& device,
                                        const std::string& binary) {
  auto kernel = device.Load(binary);
  if (!kernel.ok()) return nullptr;
  (*kernel)->TakeBinary();  // The caller has it already.
  return *std::move(kernel);
}

}  // namespace

std::string KernelSetupDigest(const DeviceInfo& device) {
  return Sha256Hex(device.name + device.driver + AllKernelText());
}

KernelCache::KernelCache(Device& device, std::filesystem::path folder,
                         int64_t folder_bytes, Compiler compile_elsewhere)
    : device_(device),
      folder_(std::move(folder)),
      folder_bytes_(folder_bytes),
      compile_elsewhere_(std::move(compile_elsewhere)),
      compilers_(std::clamp(std::thread::hardware_concurrency(), 2U, 16U)) {}

std::shared_future<KernelCache::Result> KernelCache::Get(
    const Dispatch& dispatch) {
  const std::string key = KernelKey(dispatch);
  const MutexLock lock(mutex_);
  if (const auto* known = kernels_.Find(key)) return known->kernel;
  const auto promise = std::make_shared<std::promise<Result>>();
  std::shared_future<Result> future = promise->get_future();
  kernels_.Put(key, {future});
  kernels_.ShrinkTo(kMaxKernels);
  compilers_.Post([this, key, dispatch, promise] {
    MutexLock lock(mutex_);
    const auto start = running_.insert(Clock::now());
    lock.unlock();
    const CrashNote note(
        DropRecord(
            absl::StrCat(dispatch.name(), " crashed the driver's compiler"),
            {key}),
        CrashNote::Scope::kThisThread);
    bool checked = false;
    Result result =
        Build(KernelSource(dispatch, device_.info().backend), checked);
    lock.lock();
    running_.erase(start);
    if (Entry* entry = kernels_.Find(key)) entry->checked = checked;
    if (!result.ok()) {
      kernels_.Erase(key);
      result = absl::Status(
          result.status().code(),
          absl::StrCat(dispatch.name(), ": ", result.status().message()));
    }
    lock.unlock();
    promise->set_value(std::move(result));
  });
  return future;
}

KernelCache::Result KernelCache::GetMegakernel(const std::string& ptx) {
  if (stopped_) return absl::CancelledError("the engine is stopping");
  MutexLock lock(mutex_);
  const auto start = running_.insert(Clock::now());
  lock.unlock();
  std::string binary;
  Result result = Compile(ptx, binary);
  lock.lock();
  running_.erase(start);
  return result;
}

bool KernelCache::IsChecked(const Dispatch& dispatch) {
  const std::string key = KernelKey(dispatch);
  const MutexLock lock(mutex_);
  const auto* known = kernels_.Find(key);
  return known != nullptr && known->checked;
}

void KernelCache::MarkChecked(const Dispatch& dispatch) {
  const std::string key = KernelKey(dispatch);
  {
    const MutexLock lock(mutex_);
    Entry* known = kernels_.Find(key);
    if (known == nullptr || std::exchange(known->checked, true)) return;
  }
  if (folder_.empty()) return;
  const auto file = FileOf(KernelSource(dispatch, device_.info().backend));
  std::string content = ReadCacheFile(file).value_or("");
  WriteCacheFile(file, content.replace(0, 1, 1, kChecked), folder_bytes_);
}

std::chrono::duration<double> KernelCache::Stall() const {
  const MutexLock lock(mutex_);
  return running_.empty() ? Clock::duration()
                          : Clock::now() - *running_.begin();
}

std::filesystem::path KernelCache::FileOf(const std::string& source) const {
  const DeviceInfo& info = device_.info();
  return folder_ / Sha256Hex(absl::StrCat(info.name, info.driver, source));
}

KernelCache::Result KernelCache::Compile(const std::string& source,
                                         std::string& binary) {
  if (compile_elsewhere_) binary = compile_elsewhere_(source);
  if (!binary.empty()) {
    if (auto kernel = TryToLoad(device_, binary)) return kernel;
  }
  ASSIGN_OR_RETURN(std::shared_ptr<DeviceKernel> kernel,
                   device_.Compile(source));
  binary = kernel->TakeBinary();
  return kernel;
}

KernelCache::Result KernelCache::Build(const std::string& source,
                                       bool& checked) {
  if (stopped_) return absl::CancelledError("the engine is stopping");
  const std::filesystem::path file = FileOf(source);
  const std::string stored =
      folder_.empty() ? "" : ReadCacheFile(file).value_or("");
  checked = stored.starts_with(kChecked);
  if (stored.size() > 1) {
    if (auto kernel = TryToLoad(device_, stored.substr(1))) return kernel;
    checked = false;  // The driver has changed, though its version has not.
  }
  ++compiles_;
  std::string binary;
  ASSIGN_OR_RETURN(std::shared_ptr<DeviceKernel> kernel,
                   Compile(source, binary));
  if (!folder_.empty() && !binary.empty()) {
    WriteCacheFile(file, (checked ? kChecked : kUnchecked) + binary,
                   folder_bytes_);
  }
  return kernel;
}

}  // namespace convd
