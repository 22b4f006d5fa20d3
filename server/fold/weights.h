// Walks a layer's weights, whatever their layout.
#ifndef CONVD_SERVER_FOLD_WEIGHTS_H_
#define CONVD_SERVER_FOLD_WEIGHTS_H_

#include <cstdint>

#include "common/problem.h"

namespace convd {

// Calls `visit` with the index of each weight of one output channel.
void ForEachWeight(const Problem& p, int64_t channel, auto visit) {
  const WeightStrides strides = p.weight_strides();
  const int64_t first = strides.offset +
                        channel / p.out_channels * strides.group +
                        channel % p.out_channels * strides.out;
  for (int64_t in = 0; in < p.in_channels; ++in) {
    for (int64_t tap = 0; tap < p.taps(); ++tap) {
      visit(first + in * strides.in_outer + tap * strides.taps[kWidth]);
    }
  }
}

}  // namespace convd

#endif  // CONVD_SERVER_FOLD_WEIGHTS_H_
