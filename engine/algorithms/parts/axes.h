// Kernel parameters that come in threes: for depth, height and width.
#ifndef CONVD_ENGINE_ALGORITHMS_PARTS_AXES_H_
#define CONVD_ENGINE_ALGORITHMS_PARTS_AXES_H_

#include <array>
#include <string_view>

#include "common/problem.h"
#include "engine/plan/dispatch.h"

namespace convd {

using AxisNames = std::array<std::string_view, 3>;

inline void AddInts(Dispatch& dispatch, const AxisNames& names,
                    const Dims& values) {
  for (size_t i = 0; i < names.size(); ++i) dispatch.Int(names[i], values[i]);
}

inline void AddDivisors(Dispatch& dispatch, const AxisNames& names,
                        const Dims& values) {
  for (size_t i = 0; i < names.size(); ++i) {
    dispatch.Divisor(names[i], values[i]);
  }
}

}  // namespace convd

#endif  // CONVD_ENGINE_ALGORITHMS_PARTS_AXES_H_
