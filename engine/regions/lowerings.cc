// The list of every operator that a device can run.
#include "engine/regions/lowerings.h"

#include <algorithm>
#include <array>

#include "engine/algorithms/accumulate/accumulate.h"
#include "engine/algorithms/attention/attention.h"
#include "engine/algorithms/banded/banded.h"
#include "engine/algorithms/concat/concat.h"
#include "engine/algorithms/filter/filter.h"
#include "engine/algorithms/gather/gather.h"
#include "engine/algorithms/gather/scatter.h"
#include "engine/algorithms/grid_sample/grid_sample.h"
#include "engine/algorithms/matmul/matmul.h"
#include "engine/algorithms/norm/group_norm.h"
#include "engine/algorithms/norm/row_norm.h"
#include "engine/algorithms/pool/pool.h"
#include "engine/algorithms/recurrence/recurrence.h"
#include "engine/algorithms/reduce/reduce.h"
#include "engine/algorithms/resample/resample.h"
#include "engine/algorithms/roi_align/roi_align.h"
#include "engine/algorithms/sort/sort.h"
#include "engine/algorithms/squeeze_excite/squeeze_excite.h"
#include "engine/algorithms/suppress_boxes/suppress_boxes.h"
#include "graph/ops/read_size.h"

namespace convd {
namespace {

template <typename... Problems>
std::vector<Workload> Uses(const Node& /*node*/) {
  return {Problems()...};
}

template <OperatorStruct T>
constexpr Lowering Entry(decltype(Lowering::kernels) kernels = Uses<>) {
  return {T::kType,
          [](NodeBuilder& build) {
            return std::vector<LazyTensor>{Lower(*build.node().As<T>(), build)};
          },
          kernels};
}

constexpr std::array kLowerings = {
    Entry<op::Activation>(),
    Entry<op::Attention>(KernelsOfAttention),
    Entry<op::BandedMatMul>(Uses<BandedProblem>),
    Entry<op::Cast>(),
    Entry<op::Concat>(Uses<ConcatProblem>),
    Entry<op::Constant>(),
    Entry<op::DepthToSpace>(),
    Entry<op::Elementwise>(KernelsOfElementwise),
    Entry<op::Expand>(),
    Entry<op::GridSample>(Uses<GridSampleProblem>),
    Entry<op::GroupNorm>(KernelsOfGroupNorm),
    Entry<op::Layer>(),
    Entry<op::LayerNorm>(KernelsOfRowNorm),
    Entry<op::LocalResponseNorm>(Uses<PoolProblem>),
    Entry<op::MatMul>(Uses<MatMulProblem>),
    Entry<op::Normalization>(KernelsOfRowNorm),
    Entry<op::Pad>(Uses<ResampleProblem>),
    Entry<op::Pool>(KernelsOfPool),
    Entry<op::Range>(),
    Entry<op::Reduction>(KernelsOfReduction),
    Entry<op::Reshape>(),
    Entry<op::Resize>(Uses<ResampleProblem>),
    Entry<op::Slice>(),
    Entry<op::Split>(),
    Entry<op::SqueezeExcite>(KernelsOfSqueezeExcite),
    Entry<op::Transpose>(),
    Entry<op::ArgSort>(KernelsOfArgSort),
    Entry<op::Cumulative>(Uses<AccumulateProblem>),
    Entry<op::Gather>(Uses<GatherProblem>),
    Entry<op::Recurrence>(Uses<RecurrenceProblem>),
    Entry<op::RoiAlign>(Uses<RoiAlignProblem>),
    Entry<op::Scatter>(Uses<ScatterProblem>),
    Entry<op::Select>(),
    Entry<op::SuppressBoxes>(Uses<SuppressBoxesProblem>),
    Entry<op::CorrelatePlanes>(),
    Entry<op::Filter>(),
    // It lies between two stages, and so in no plan.
    Lowering{op::ReadSize::kType, nullptr, Uses<>},
};

}  // namespace

const Lowering* FindLowering(std::string_view type) {
  const auto* found = std::ranges::find(kLowerings, type, &Lowering::type);
  return found == kLowerings.end() ? nullptr : found;
}

}  // namespace convd
