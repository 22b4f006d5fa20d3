// Builds the steps of one FFT plan, by joining sources and sinks to passes.
#ifndef CONVD_ENGINE_ALGORITHMS_FFT_STEPS_H_
#define CONVD_ENGINE_ALGORITHMS_FFT_STEPS_H_

#include <span>

#include "absl/status/statusor.h"
#include "engine/algorithms/fft/product.h"
#include "engine/algorithms/fft/tiling.h"
#include "engine/algorithms/repair/repair.h"

namespace convd {

// Borrows its arguments. Copies make plans that differ only in the product.
class FftSteps {
 public:
  FftSteps(const Problem& problem, const DeviceInfo& device,
           const Tiling& tiling);

  ProductSizes product_sizes() const;

  // Each makes a whole plan, by one way to multiply by the weights.

  // One term: between the last stage forward and the first back.
  absl::StatusOr<Plan> Fused() &&;
  // Few terms: as the inverse loads its cells.
  absl::StatusOr<Plan> Summed() &&;
  // Many terms: in a step of its own.
  absl::StatusOr<Plan> Multiplied(Product product) &&;

 private:
  // Planes in a scratch buffer, or else the layer's input.
  struct Source {
    BufferId buffer = kInputBuffer;
    int64_t planes = 1;   // In each tile.
    bool summed = false;  // To be multiplied by the weights and summed.
  };

  PreparedWeights PrepareSpectra();
  Source AddStep(const Pass& pass, Direction direction, Source source);
  Source AddForward(std::span<const Pass> passes);
  absl::StatusOr<Plan> Finish(std::span<const Pass> passes, Source source);
  void AddTerms(Dispatch& dispatch) const;
  void AddInputSource(Dispatch& dispatch) const;

  const Problem& problem_;
  const DeviceInfo& device_;
  const Tiling& tiling_;
  int64_t terms_;
  Dims yield_;
  int64_t tiles_;  // In the batch.
  Plan plan_;
  PreparedWeights weights_;
  Records records_;
};

}  // namespace convd

#endif  // CONVD_ENGINE_ALGORITHMS_FFT_STEPS_H_
