#include "engine/plan/direction.h"

#include <cstdint>
#include <vector>

namespace convd {

void AlternateDirections(Program& program) {
  // A smaller tensor stays in the cache, whichever way it is read.
  constexpr int64_t kLeastBytes = 8 << 20;
  struct Use {
    int step = -1;
    bool backwards = false;
  };
  std::vector<Use> last_use(program.buffers.size());
  for (int index = 0; index < std::ssize(program.steps); ++index) {
    auto* dispatch = std::get_if<Dispatch>(&program.steps[index]);
    if (dispatch == nullptr) continue;
    Use latest;
    for (const Binding& binding : dispatch->bindings) {
      const Use& use = last_use[binding.buffer];
      if (!binding.writes && use.step > latest.step &&
          program.buffers[binding.buffer].bytes >= kLeastBytes) {
        latest = use;
      }
    }
    dispatch->backwards = latest.step >= 0 && !latest.backwards;
    for (const Binding& binding : dispatch->bindings)
      last_use[binding.buffer] = {index, dispatch->backwards};
  }
}

}  // namespace convd
