// The host side of shaders/fft/sweep.kernel. Under a large filter, a repair is
// so slow that it pays to search the windows first, for NaN and for zeros.
#ifndef CONVD_ENGINE_ALGORITHMS_FFT_SWEEP_H_
#define CONVD_ENGINE_ALGORITHMS_FFT_SWEEP_H_

#include "engine/algorithms/repair/repair.h"

namespace convd {

// Whether the layer's plans have a sweep. They then load NaN as zero.
bool Sweeps(const Problem& problem);

// Adds the step, and returns the guard of what it leaves to repair.
Guard AddSweep(Plan& plan, const Problem& problem, const DeviceInfo& device,
               const Judgement& judgement, const PreparedWeights& weights);

}  // namespace convd

#endif  // CONVD_ENGINE_ALGORITHMS_FFT_SWEEP_H_
