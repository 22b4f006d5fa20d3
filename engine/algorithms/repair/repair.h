// Keeps the accuracy contract behind a transform: a step judges its result, and
// direct convolution recomputes what fails.
//
// A transform spreads a NaN over its tile, and can overflow where the result
// does not. Its rounding error follows the tile's brightest inputs, even where
// the outputs hardly see them. So its kernels record norms and peaks.
//
// The first bound. A sample passes if
//
//   |kept|^2 >= least_gain^2 share (|in|^2 - inner_credit |inner|^2 + |out|^2)
//
// `in` is each loaded cell times the norm of the weights that read its channel;
// `out` is each computed cell, and `kept` those that are outputs. `inner` cells
// meet every tap, so the contract's second term covers the error they cause.
//
// The second bound. No output of a tile, under the filter w, errs by more than
//
//   E = input_error |w|_2 max |x| + output_error max |y|
//
// with x and y over all cells of the tile, and y before the bias. The first
// term covers the rounding of the way there, and the second that of the way
// back. So an output passes if its window holds an input of at least E / (tol
// |w|_1): the tile's threshold.
#ifndef CONVD_ENGINE_ALGORITHMS_REPAIR_REPAIR_H_
#define CONVD_ENGINE_ALGORITHMS_REPAIR_REPAIR_H_

#include <cstdint>
#include <optional>

#include "absl/status/statusor.h"
#include "engine/algorithms/parts/layer_kernel.h"

namespace convd {

// What CombineGroup in repair/norms.h adds to a kernel's loop iterations.
inline constexpr int64_t kRecordingLoops = 100;

// What a transform records: see repair/ledger.h.
struct Records {
  BufferId ledger = 0;
  Dims tile = kOnes;  // The outputs that one transform gives.
  // For each tile.
  int64_t of_inputs = 1;
  int64_t of_outputs = 1;
  // Set if each channel has records of its own, those of the inputs not yet
  // times their gain.
  std::optional<BufferId> gains;

  int64_t each_tile() const { return of_inputs + of_outputs; }
};

// The constants of the two rules above, for float32 arithmetic.
struct Tolerance {
  double least_gain = 1;
  double share = 1;  // Of a tile's cells that are outputs.
  double inner_credit = 0;
  // Both are 0 if an output's error depends on its own window alone.
  double input_error = 0;
  double output_error = 0;
};

// What the judge leaves in the ledger.
struct Judgement {
  Guard guard;
  int64_t summaries_at = 0;
};

// Prepares a float for each input channel: the norm of its weights.
BufferId PrepareGains(const Problem& problem, Plan& plan);

// Finishes a preparation as FinishPreparation does, with a run for each filter,
// and puts the filter's norms beside its bias.
PreparedWeights FinishWithFilterNorms(Program preparation,
                                      const Problem& problem, Plan& plan);

// Gives `records` its ledger.
void AllocateRecords(Records& records, const Problem& problem, Plan& plan);

// Makes the ledger longer by `words`, and returns where they start.
int64_t ExtendLedger(Plan& plan, BufferId ledger, int64_t words);

// Adds repair/record.h to a kernel, which writes the records.
void AddRecording(Dispatch& dispatch, const Records& records);

// RESOURCE_EXHAUSTED if a sample has more records than one work group can read.
absl::StatusOr<Judgement> AddJudge(Plan& plan, const Problem& problem,
                                   const DeviceInfo& device,
                                   const Records& records,
                                   const Tolerance& tolerance);

// Adds the steps that recompute the outputs that are flagged.
void AddRepair(Plan& plan, const Problem& problem, const DeviceInfo& device,
               const Guard& guard);

}  // namespace convd

#endif  // CONVD_ENGINE_ALGORITHMS_REPAIR_REPAIR_H_
