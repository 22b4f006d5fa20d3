// A real device whose driver fails in the ways that real ones have.
#ifndef CONVD_TESTS_ENGINE_SUPPORT_FAULTY_DEVICE_H_
#define CONVD_TESTS_ENGINE_SUPPORT_FAULTY_DEVICE_H_

#include <atomic>
#include <cstdint>
#include <functional>
#include <string>

#include "tests/engine/support/rig.h"

namespace convd::testing {

enum class Fault : uint8_t {
  kNone,
  kFailedBuild,
  kRefusedLaunch,
  kWrongAnswer,  // Half of the work groups do nothing.
  kCrashedBuild,
  kCrashedLaunch,
  kSmallGroups,  // A kernel takes only 256 work items in a group.
};

class FaultyDevice : public DeviceWrapper {
 public:
  // The fault strikes the kernels whose source `strikes` accepts.
  FaultyDevice(const std::string& backend, Fault fault,
               std::function<bool(const std::string& source)> strikes)
      : DeviceWrapper(OpenTestDevice(backend)),
        fault_(fault),
        strikes_(std::move(strikes)) {}

  void set_fault(Fault fault) { fault_ = fault; }
  int faults() const { return faults_; }  // How often it has struck.
  int launches() const { return launches_; }

  absl::StatusOr<std::unique_ptr<DeviceKernel>> Compile(
      const std::string& source) override;
  absl::Status Run(const Launch& launch) override;

 private:
  std::atomic<Fault> fault_;
  const std::function<bool(const std::string&)> strikes_;
  std::atomic<int> faults_ = 0;
  std::atomic<int> launches_ = 0;
};

}  // namespace convd::testing

#endif  // CONVD_TESTS_ENGINE_SUPPORT_FAULTY_DEVICE_H_
