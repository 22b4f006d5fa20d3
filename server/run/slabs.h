// Cuts an image into slabs that a client can send one by one.
//
// A slab is convolved as an image of its own, by the same model. It overlaps
// its neighbours, and the client drops the outputs that saw a cut. At the
// image's edge it is moved inwards, so that all slabs have one shape and need
// one plan.
#ifndef CONVD_SERVER_RUN_SLABS_H_
#define CONVD_SERVER_RUN_SLABS_H_

#include <cstdint>
#include <span>

#include "absl/status/status.h"
#include "convd/v1/service.pb.h"

namespace convd {

struct SlabAxis {
  int64_t size = 1;
  int64_t outputs = 1;
  // Output i depends on the cells from i - before to i - before + halo.
  int64_t before = 0;
  int64_t halo = 0;
  bool wraps = false;  // The cells past one end are those of the other.
  bool may_cut = true;
};

// For each cell along all the axes.
struct CellBytes {
  int64_t input = 4;
  int64_t output = 4;
};

// Fills in the response's `axes` and `slab_bytes`. RESOURCE_EXHAUSTED if no
// slab fits limits.max_bytes().
absl::Status CutIntoSlabs(std::span<const SlabAxis> whole, CellBytes bytes,
                          const v1::SlabLimits& limits,
                          v1::ConvolveResponse& response);

}  // namespace convd

#endif  // CONVD_SERVER_RUN_SLABS_H_
