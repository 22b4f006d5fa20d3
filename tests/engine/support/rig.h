// Runs plans on a real device, in buffers of the exact size that start as NaN.
#ifndef CONVD_TESTS_ENGINE_SUPPORT_RIG_H_
#define CONVD_TESTS_ENGINE_SUPPORT_RIG_H_

#include <memory>
#include <set>
#include <string>
#include <vector>

#include "common/mutex.h"
#include "engine/planner/planner.h"
#include "engine/runtime/checker.h"
#include "tests/engine/support/example.h"

namespace convd::testing {

// Forwards to a real device. Tests override what they want to change.
class DeviceWrapper : public Device {
 public:
  explicit DeviceWrapper(std::shared_ptr<Device> real)
      : real_(std::move(real)) {}

  const DeviceInfo& info() const override { return real_->info(); }
  absl::StatusOr<std::unique_ptr<DeviceKernel>> Compile(
      const std::string& source) override {
    return real_->Compile(source);
  }
  absl::StatusOr<std::unique_ptr<DeviceKernel>> Load(
      const std::string& binary) override {
    return real_->Load(binary);
  }
  absl::StatusOr<std::shared_ptr<void>> Pin(
      std::span<std::byte> memory) override {
    return real_->Pin(memory);
  }
  absl::StatusOr<std::shared_ptr<void>> AttachThread() override {
    return real_->AttachThread();
  }
  absl::StatusOr<std::unique_ptr<DeviceBuffer>> Allocate(
      int64_t bytes) override {
    return real_->Allocate(bytes);
  }
  void UseLane(int lane) override { real_->UseLane(lane); }
  absl::Status Upload(DeviceBuffer& to, HostPieces from) override {
    return real_->Upload(to, from);
  }
  absl::Status Download(DeviceBuffer& from, std::span<std::byte> to) override {
    return real_->Download(from, to);
  }
  absl::Status Copy(DeviceBuffer& from, DeviceBuffer& to,
                    const CopyRows& rows) override {
    return real_->Copy(from, to, rows);
  }
  absl::Status Run(const Launch& launch) override { return real_->Run(launch); }
  absl::StatusOr<std::unique_ptr<DeviceEvent>> Mark(bool timed) override {
    return real_->Mark(timed);
  }
  absl::Status Drain() override { return real_->Drain(); }

 private:
  std::shared_ptr<Device> real_;
};

// A missing driver ends the test. If CONVD_TEST_GPU is set, so does a device
// whose name does not contain its value.
std::shared_ptr<Device> OpenTestDevice(const std::string& backend);

class Rig {
 public:
  // One for each backend, so that tests share compiled kernels.
  static Rig& For(const std::string& backend);

  const DeviceInfo& info() const { return device_->info(); }
  KernelCache& kernels() { return kernels_; }
  Executor& executor() { return executor_; }
  // A new one, which has dropped nothing.
  Checker NewChecker() { return {info(), kernels_, executor_, {}}; }

  // Of the example's algorithm, or all if it names none. Ends the test if the
  // example is refused.
  std::vector<Plan> Plans(const Example& example) const;
  // With `joined`, as a megakernel.
  absl::StatusOr<std::vector<std::byte>> Run(const Example& example,
                                             const Plan& plan,
                                             bool joined = false);
  ::testing::AssertionResult Passes(const Example& example, const Plan& plan);
  // The first plan, or on a GPU every one.
  ::testing::AssertionResult Passes(const Example& example);
  // If so, running the plan waits for no compiler.
  bool HasRunKernelsOf(const Plan& plan) const;

 private:
  explicit Rig(const std::string& backend);

  std::shared_ptr<Device> device_;
  KernelCache kernels_;
  Executor executor_;
  mutable Mutex mutex_;  // Some tests run plans from several threads.
  std::set<std::string> kernels_run_ ABSL_GUARDED_BY(mutex_);  // By KernelKey.
};

}  // namespace convd::testing

#endif  // CONVD_TESTS_ENGINE_SUPPORT_RIG_H_
