// The host side of shaders/filter/real.h.
#ifndef CONVD_ENGINE_ALGORITHMS_FILTER_REAL_H_
#define CONVD_ENGINE_ALGORITHMS_FILTER_REAL_H_

#include "absl/status/status.h"
#include "common/data_type.h"
#include "engine/device/device_info.h"
#include "engine/plan/dispatch.h"

namespace convd {

// Has a kernel compute in `type`, or says why the device cannot.
inline absl::Status DefineReal(Dispatch& dispatch, DataType type,
                               const DeviceInfo& device) {
  if (type != DataType::kFloat32 && !device.has_float64) {
    return absl::FailedPreconditionError(
        "it has no float64: pass dtype=np.float32 to compute in float32, or "
        "convert the arrays to that");
  }
  dispatch.Define("REAL", static_cast<int>(type));
  return absl::OkStatus();
}

}  // namespace convd

#endif  // CONVD_ENGINE_ALGORITHMS_FILTER_REAL_H_
