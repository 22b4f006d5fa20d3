// Smaller problems that are likely to be planned with the same kernels as a
// given one. A generic kernel takes its sizes at run time, so it can be checked
// on one of these at a fraction of the cost.
#ifndef CONVD_ENGINE_CHECK_STAND_INS_H_
#define CONVD_ENGINE_CHECK_STAND_INS_H_

#include <vector>

#include "common/problem.h"

namespace convd {

// In the order in which to try them. Their sizes are awkward on purpose: they
// leave tiles partly filled, even where those of `problem` do not.
std::vector<Problem> StandInsFor(const Problem& problem);

}  // namespace convd

#endif  // CONVD_ENGINE_CHECK_STAND_INS_H_
