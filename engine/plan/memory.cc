#include "engine/plan/memory.h"

#include <algorithm>
#include <cstdlib>
#include <numeric>

namespace convd {

int64_t ScratchLayout::bytes() const {
  return std::reduce(block_bytes.begin(), block_bytes.end());
}

ScratchLayout LayOutScratch(const Program& program, size_t idle_steps) {
  constexpr int64_t kSmallBytes = 4 << 20;
  std::vector<size_t> last_use(program.buffers.size());
  for (size_t step = 0; step < program.steps.size(); ++step) {
    for (const BufferId id : BuffersOf(program.steps[step])) {
      last_use[id] = step;
    }
  }
  ScratchLayout layout{.block_of = std::vector(program.buffers.size(), -1)};
  std::vector<size_t> busy_until;
  for (size_t step = 0; step < program.steps.size(); ++step) {
    for (const BufferId id : BuffersOf(program.steps[step])) {
      const Buffer& buffer = program.buffers[id];
      if (buffer.role != Role::kScratch || buffer.bytes == 0 ||
          layout.block_of[id] >= 0)
        continue;
      // The free block nearest in size, grown if need be.
      const auto distance = [&](int block) {
        return std::abs(layout.block_bytes[block] - buffer.bytes);
      };
      int best = -1;
      for (int block = 0; block < std::ssize(busy_until); ++block) {
        if (busy_until[block] < step &&
            (best < 0 || distance(block) < distance(best))) {
          best = block;
        }
      }
      if (best < 0) {
        best = static_cast<int>(busy_until.size());
        busy_until.push_back(0);
        layout.block_bytes.push_back(0);
      }
      busy_until[best] =
          last_use[id] + (buffer.bytes <= kSmallBytes ? idle_steps : 0);
      layout.block_bytes[best] =
          std::max(layout.block_bytes[best], buffer.bytes);
      layout.block_of[id] = best;
    }
  }
  return layout;
}

}  // namespace convd
