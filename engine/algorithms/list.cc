// Every algorithm, with the kind of problem that it takes.
#include <array>

#include "engine/algorithms/accumulate/accumulate.h"
#include "engine/algorithms/algorithm.h"
#include "engine/algorithms/attention/attention.h"
#include "engine/algorithms/banded/banded.h"
#include "engine/algorithms/concat/concat.h"
#include "engine/algorithms/depthwise/depthwise.h"
#include "engine/algorithms/direct/direct.h"
#include "engine/algorithms/fft/fft.h"
#include "engine/algorithms/filter/combine.h"
#include "engine/algorithms/filter/correlate.h"
#include "engine/algorithms/filter/extend.h"
#include "engine/algorithms/gather/gather.h"
#include "engine/algorithms/gather/scatter.h"
#include "engine/algorithms/gemm/gemm.h"
#include "engine/algorithms/gemv/gemv.h"
#include "engine/algorithms/grid_sample/grid_sample.h"
#include "engine/algorithms/map/map.h"
#include "engine/algorithms/matmul/matmul.h"
#include "engine/algorithms/norm/group_norm.h"
#include "engine/algorithms/norm/row_norm.h"
#include "engine/algorithms/permute/permute.h"
#include "engine/algorithms/pool/pool.h"
#include "engine/algorithms/recurrence/recurrence.h"
#include "engine/algorithms/reduce/reduce.h"
#include "engine/algorithms/resample/resample.h"
#include "engine/algorithms/roi_align/roi_align.h"
#include "engine/algorithms/scalar/scalar.h"
#include "engine/algorithms/sort/partition.h"
#include "engine/algorithms/sort/sort.h"
#include "engine/algorithms/squeeze_excite/squeeze_excite.h"
#include "engine/algorithms/suppress_boxes/suppress_boxes.h"
#include "engine/algorithms/tensor_core/tensor_core.h"
#include "engine/algorithms/winograd/winograd.h"
#include "engine/algorithms/workload.h"

namespace convd {
namespace {

template <typename T, Candidates (*kCandidates)(const T&, const DeviceInfo&)>
constexpr Algorithm Entry(std::string_view name, bool is_transform = false) {
  Algorithm algorithm = {
      .name = name,
      .takes = [](const Workload& work) { return work.As<T>() != nullptr; },
      .candidates =
          [](const Workload& work, const DeviceInfo& device) {
            return kCandidates(*work.As<T>(), device);
          },
      .is_transform = is_transform};
  if constexpr (OperatorProblem<T>) {
    algorithm.example = [] { return T().sample().workload; };
  }
  return algorithm;
}

}  // namespace

std::span<const Algorithm> AllAlgorithms() {
  static constexpr std::array kAlgorithms = {
      Entry<Problem, GemmCandidates>("gemm"),
      Entry<Problem, TensorCoreCandidates>("gemm"),
      Entry<Problem, DirectCandidates>("direct"),
      Entry<Problem, DepthwiseCandidates>("depthwise"),
      Entry<Problem, GemvCandidates>("gemv"),
      Entry<Problem, WinogradCandidates>("winograd", true),
      Entry<Problem, FftCandidates>("fft", true),
      Entry<AttentionProblem, PortableAttentionCandidates>("attention"),
      Entry<AttentionProblem, TensorCoreAttentionCandidates>("attention"),
      Entry<AttentionProblem, StoredScoresCandidates>("stored_scores"),
      Entry<BandedProblem, BandedCandidates>("banded"),
      Entry<ConcatProblem, ConcatCandidates>("concat"),
      Entry<GroupNormProblem, GroupNormCandidates>("group_norm"),
      Entry<RowNormProblem, RowNormCandidates>("row_norm"),
      Entry<GridSampleProblem, GridSampleCandidates>("grid_sample"),
      Entry<MapProblem, MapCandidates>("map"),
      Entry<MatMulProblem, MatMulCandidates>("matmul"),
      Entry<MatMulProblem, TiledMatMulCandidates>("matmul"),
      Entry<MatMulProblem, TensorCoreMatMulCandidates>("matmul"),
      Entry<PermuteProblem, PermuteCandidates>("permute"),
      Entry<PoolProblem, PoolCandidates>("pool"),
      Entry<ReduceProblem, ReduceCandidates>("reduce"),
      Entry<ResampleProblem, ResampleCandidates>("resample"),
      Entry<SqueezeExciteProblem, SqueezeExciteCandidates>("squeeze_excite"),
      Entry<AccumulateProblem, AccumulateCandidates>("accumulate"),
      Entry<GatherProblem, GatherCandidates>("gather"),
      Entry<PartitionProblem, PartitionCandidates>("partition"),
      Entry<RecurrenceProblem, RecurrenceCandidates>("recurrence"),
      Entry<RoiAlignProblem, RoiAlignCandidates>("roi_align"),
      Entry<ScalarProblem, ScalarCandidates>("scalar"),
      Entry<ScatterProblem, ScatterCandidates>("scatter"),
      Entry<SortProblem, SortCandidates>("sort"),
      Entry<SuppressBoxesProblem, SuppressBoxesCandidates>("suppress_boxes"),
      Entry<CombineProblem, CombineCandidates>("combine"),
      Entry<CorrelateProblem, CorrelateCandidates>("correlate"),
      Entry<ExtendProblem, ExtendCandidates>("extend"),
  };
  return kAlgorithms;
}

}  // namespace convd
