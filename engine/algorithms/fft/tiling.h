// The tiles worth trying for a layer, and how they cover its output.
#ifndef CONVD_ENGINE_ALGORITHMS_FFT_TILING_H_
#define CONVD_ENGINE_ALGORITHMS_FFT_TILING_H_

#include <cstdint>
#include <string>
#include <vector>

#include "common/problem.h"
#include "engine/algorithms/fft/pass.h"
#include "engine/device/device_info.h"

namespace convd {

// Unless it is `fitted`, it depends on the layer and the device, never on the
// input's shape: so kernels and spectra serve every shape.
struct Tiling {
  Dims size = kOnes;  // In real cells.
  // A filter too long for any tile is cut into parts, which are summed as input
  // channels are.
  Dims parts = kOnes;
  Dims part_taps = kOnes;
  Dims span = kOnes;  // The window of a part.
  std::vector<Pass> passes;
  bool wide = false;    // Its one pass is Widened.
  bool fitted = false;  // Its height and width were chosen for one shape.

  std::string Name() const;
  int64_t cells() const { return CellsOf(size); }
  int64_t Terms(const Problem& problem) const {
    return problem.in_channels * Volume(parts);
  }
  int64_t SpectraBytes(const Problem& problem) const {
    return problem.all_out_channels() * Terms(problem) * cells() * 8;
  }
  // The outputs of one tile.
  Dims Yield(const Problem& problem) const;
};

// Never empty on a device with the ES 3.1 minimums.
std::vector<Tiling> TilingsOf(const Problem& problem, const DeviceInfo& device);

}  // namespace convd

#endif  // CONVD_ENGINE_ALGORITHMS_FFT_TILING_H_
