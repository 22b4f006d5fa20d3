// Lets scratch buffers whose lifetimes do not overlap share memory.
#ifndef CONVD_ENGINE_PLAN_MEMORY_H_
#define CONVD_ENGINE_PLAN_MEMORY_H_

#include <cstdint>
#include <vector>

#include "engine/plan/plan.h"

namespace convd {

struct ScratchLayout {
  std::vector<int64_t> block_bytes;
  std::vector<int> block_of;  // By buffer id; -1 where it is not used scratch.

  int64_t bytes() const;
};

// A buffer lives from the first step that names it to the last.
// The block of a small one then stays idle for `idle_steps`.
ScratchLayout LayOutScratch(const Program& program, size_t idle_steps = 0);

}  // namespace convd

#endif  // CONVD_ENGINE_PLAN_MEMORY_H_
