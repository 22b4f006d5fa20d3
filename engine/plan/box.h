// Copies of a box of a tensor's elements, to and from a buffer of its own.
#ifndef CONVD_ENGINE_PLAN_BOX_H_
#define CONVD_ENGINE_PLAN_BOX_H_

#include <cstdint>
#include <span>

#include "engine/device/device_info.h"
#include "engine/plan/plan.h"

namespace convd {

// The cells of one axis that a box has.
struct Range {
  int64_t first = 0;
  int64_t count = 1;
};

// One axis of a box within a dense tensor.
struct BoxAxis {
  int64_t size = 1;  // Of the tensor.
  Range range = {0, size};
};

// Copies a box, given outermost axis first, into a dense buffer.
Copy CopyOfBox(BufferId tensor, BufferId box, std::span<const BoxAxis> axes,
               int element_bytes, const DeviceInfo& device);

// The same copy the other way.
Copy Reversed(Copy copy);

// Arranges its axes for the fewest calls to the driver, and estimates its time.
Copy Rated(Copy copy, const DeviceInfo& device);

// How many contiguous runs it moves.
int64_t RunsOf(const Copy& copy);

}  // namespace convd

#endif  // CONVD_ENGINE_PLAN_BOX_H_
