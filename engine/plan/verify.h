// Fits plans to a device, and checks that they do fit.
#ifndef CONVD_ENGINE_PLAN_VERIFY_H_
#define CONVD_ENGINE_PLAN_VERIFY_H_

#include <cstdint>

#include "absl/status/status.h"
#include "engine/device/device_info.h"
#include "engine/plan/plan.h"

namespace convd {

// Kernels index in 32 bits, some by the byte, and may look a tile past the end.
inline constexpr int64_t kMaxIndexedBytes = (int64_t{1} << 31) - (1 << 24);
// The size of a lane's one buffer behind Role::kCounters.
inline constexpr int64_t kCounterBytes = 1 << 16;
// Local memory left to the compiler. NVIDIA's adds 16 bytes.
inline constexpr int64_t kCompilerLocalBytes = 256;
// Display drivers reset a GPU that stays busy, and other requests wait.
inline constexpr double kSliceUs = 50'000;

// The most that a kernel can bind.
int64_t MaxBindingBytes(const DeviceInfo& device);

// The most that a kernel's own arrays can take. Compilers add some bytes.
int64_t UsableLocalBytes(const DeviceInfo& device);

// Cuts each grid that passes the device's group count, or would take longer
// than kSliceUs, into several dispatches.
void SliceGrids(Plan& plan, const DeviceInfo& device);

// RESOURCE_EXHAUSTED: a smaller problem might fit. FAILED_PRECONDITION: the
// device cannot run these kernels. INTERNAL: the plan is malformed.
absl::Status Verify(const Plan& plan, const DeviceInfo& device);

}  // namespace convd

#endif  // CONVD_ENGINE_PLAN_VERIFY_H_
