// Sets the order in which each step goes through its tensors.
#ifndef CONVD_ENGINE_PLAN_DIRECTION_H_
#define CONVD_ENGINE_PLAN_DIRECTION_H_

#include "engine/plan/plan.h"

namespace convd {

// Of a tensor that passes the device's cache, only the part that was used last
// is still there. So a step that reads a large tensor starts where the last
// step that used it ended: see Dispatch::backwards.
void AlternateDirections(Program& program);

}  // namespace convd

#endif  // CONVD_ENGINE_PLAN_DIRECTION_H_
