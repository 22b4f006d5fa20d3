// Work that depends on shapes and constants alone, such as a mask or a grid of
// positions, is done once for each shape. It becomes a preparation, whose
// result is cached as prepared weights are.
#ifndef CONVD_ENGINE_REGIONS_PRECOMPUTE_H_
#define CONVD_ENGINE_REGIONS_PRECOMPUTE_H_

#include <vector>

#include "engine/regions/region.h"

namespace convd {

// What Covering::precomputed should be.
Precomputed FindPrecomputed(const Covering& covering);

// Turns those buffers of `linked`, a copy of the covering's values, into
// prepared ones. `plans` has a plan for each region.
void AddPrecomputed(const Covering& covering, const std::vector<Plan>& plans,
                    Plan& linked);

}  // namespace convd

#endif  // CONVD_ENGINE_REGIONS_PRECOMPUTE_H_
