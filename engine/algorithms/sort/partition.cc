#include "engine/algorithms/sort/partition.h"

#include <utility>

#include "engine/algorithms/operator_parts/operator_kernel.h"
#include "graph/ops/arg_sort.h"

namespace convd {

Sample PartitionProblem::sample() const {
  const TensorDesc mask{DataType::kBool, {1101}};
  return {
      PartitionProblem{
          {DenseView(mask)}, DenseView({DataType::kInt64, {1000}}), 1101, 1000},
      op::ArgSort{0, true, {1000}},
      {mask}};
}

Candidates PartitionCandidates(const PartitionProblem& p,
                               const DeviceInfo& device) {
  Dispatch dispatch =
      StartOperator({"ops/partition.kernel"}, CeilDiv(p.length, 4), 32, device);
  dispatch.loop_iterations = dispatch.groups + dispatch.group_size + 64;
  dispatch.Define("DST_TYPE", TypeCode(DataType::kInt64))
      .Int("LENGTH", p.length)
      .Int("WANTED", p.count)
      .Local("counts", dispatch.group_size, 4)
      .Read("src", p.from[0].buffer)
      .Write("dst", p.to.buffer);
  return OnlyCandidate(p.from, p.to, std::move(dispatch));
}

}  // namespace convd
