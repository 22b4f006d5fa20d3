// How the persistent loop cuts the input into patches. See
// shaders/tensor_core/patch.h.
#ifndef CONVD_ENGINE_ALGORITHMS_TENSOR_CORE_PATCHES_H_
#define CONVD_ENGINE_ALGORITHMS_TENSOR_CORE_PATCHES_H_

#include <cstdint>
#include <optional>

#include "engine/algorithms/tensor_core/operands.h"

namespace convd::tensor_core {

inline constexpr int kMaxTapEntries = 256;

// See SwizzledInPatch in shaders/tensor_core/cells.h.
struct Swizzle {
  int shift = 0;
  int mask = 0;
};
// For a patch in which neighbouring positions lie `chunks_apart`.
Swizzle SwizzleFor(int64_t chunks_apart);

// The patches of one tile: one for each slice and band.
struct Patches {
  bool sliced = false;
  int64_t slices = 1;
  int64_t bands = 1;
  int64_t steps = 1;  // That each serves.
  int64_t window_cells =
      1;              // From a window's first cell to its last, in a band.
  int64_t cells = 0;  // Of the largest.
  int64_t bytes = 0;  // Of the largest, with its row of padding.
  Swizzle swizzle;

  int64_t count() const { return slices * bands; }
};

// For tiles of `rows` positions, with a band for each plane of the filter, or
// for each row if `banded`. Nothing if the geometry does not allow it.
std::optional<Patches> PatchesFor(const Operands& operands, int rows,
                                  bool banded);

}  // namespace convd::tensor_core

#endif  // CONVD_ENGINE_ALGORITHMS_TENSOR_CORE_PATCHES_H_
