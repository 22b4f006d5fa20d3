#include "tests/engine/support/faulty_device.h"

#include <cstdlib>
#include <utility>

#include "common/status_macros.h"

namespace convd::testing {
namespace {

constexpr int kSmallGroup = 256;

struct Kernel final : DeviceKernel {
  std::unique_ptr<DeviceKernel> real;
  bool struck = false;
  bool small_groups = false;

  // Without a binary, every kernel comes through Compile.
  std::string TakeBinary() override { return ""; }
  int max_group_size() const override {
    return small_groups ? kSmallGroup : real->max_group_size();
  }
};

}  // namespace

absl::StatusOr<std::unique_ptr<DeviceKernel>> FaultyDevice::Compile(
    const std::string& source) {
  auto kernel = std::make_unique<Kernel>();
  kernel->struck = strikes_(source);
  kernel->small_groups = kernel->struck && fault_ == Fault::kSmallGroups;
  if (kernel->struck && fault_ == Fault::kCrashedBuild) std::abort();
  if (kernel->struck && fault_ == Fault::kFailedBuild) {
    ++faults_;
    return absl::InternalError("a kernel failed to build (-11): injected");
  }
  ASSIGN_OR_RETURN(kernel->real, DeviceWrapper::Compile(source));
  return kernel;
}

absl::Status FaultyDevice::Run(const Launch& launch) {
  const auto& kernel = *static_cast<Kernel*>(launch.kernel);
  const Fault fault = kernel.struck ? fault_.load() : Fault::kNone;
  if (fault == Fault::kCrashedLaunch) std::abort();
  ++launches_;
  Launch real = launch;
  real.kernel = kernel.real.get();
  if (fault == Fault::kRefusedLaunch ||
      launch.group_size > kernel.max_group_size()) {
    ++faults_;
    return absl::InternalError(
        "clEnqueueNDRangeKernel failed with OpenCL error -54");
  }
  if (fault == Fault::kWrongAnswer) {
    ++faults_;
    real.groups /= 2;
  }
  return real.groups == 0 ? absl::OkStatus() : DeviceWrapper::Run(real);
}

}  // namespace convd::testing
