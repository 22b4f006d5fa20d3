#include "engine/runtime/kernel_cache.h"

#include <algorithm>
#include <chrono>
#include <utility>

#include "absl/strings/str_cat.h"
#include "common/sha256.h"
#include "common/status_macros.h"
#include "engine/source/source.h"

namespace convd {
namespace {

constexpr size_t kMaxKernels = 4096;

}  // namespace

KernelCache::KernelCache(Device& device, std::filesystem::path folder,
                         int64_t folder_bytes)
    : device_(device),
      folder_(std::move(folder)),
      folder_bytes_(folder_bytes),
      compilers_(std::clamp(std::thread::hardware_concurrency(), 2U, 16U)) {}

std::shared_future<KernelCache::Result> KernelCache::Get(
    const Dispatch& dispatch) {
  const std::string key = KernelKey(dispatch);
  const std::scoped_lock lock(mutex_);
  if (const auto* known = kernels_.Find(key)) return *known;
  const auto promise = std::make_shared<std::promise<Result>>();
  std::shared_future<Result> future = promise->get_future();
  kernels_.Put(key, future);
  kernels_.ShrinkTo(kMaxKernels);
  compilers_.Post([this, key, dispatch, promise] {
    std::unique_lock lock(mutex_);
    const auto start = running_.insert(Clock::now());
    lock.unlock();
    Result result = Build(KernelSource(dispatch, device_.info().backend));
    lock.lock();
    running_.erase(start);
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

bool KernelCache::IsReady(const Dispatch& dispatch) {
  const std::string key = KernelKey(dispatch);
  const std::scoped_lock lock(mutex_);
  const auto* known = kernels_.Find(key);
  return known != nullptr &&
         known->wait_for(std::chrono::seconds(0)) == std::future_status::ready;
}

std::chrono::duration<double> KernelCache::Stall() const {
  const std::scoped_lock lock(mutex_);
  return running_.empty() ? Clock::duration()
                          : Clock::now() - *running_.begin();
}

KernelCache::Result KernelCache::Build(const std::string& source) {
  if (stopped_) return absl::CancelledError("the engine is stopping");
  const DeviceInfo& info = device_.info();
  const std::filesystem::path file =
      folder_ / Sha256Hex(absl::StrCat(info.name, info.driver, source));
  if (const auto binary =
          folder_.empty() ? std::nullopt : ReadCacheFile(file)) {
    if (auto kernel = device_.Load(*binary); kernel.ok()) {
      (*kernel)->TakeBinary();
      return *std::move(kernel);
    }
  }
  ++compiles_;
  ASSIGN_OR_RETURN(std::shared_ptr<DeviceKernel> kernel,
                   device_.Compile(source));
  const std::string binary = kernel->TakeBinary();
  if (!folder_.empty() && !binary.empty()) {
    WriteCacheFile(file, binary, folder_bytes_);
  }
  return kernel;
}

}  // namespace convd
