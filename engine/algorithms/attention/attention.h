// Attention in one kernel with an online softmax, so that the scores are never
// stored. A third algorithm stores them, for devices that can run neither
// kernel.
#ifndef CONVD_ENGINE_ALGORITHMS_ATTENTION_ATTENTION_H_
#define CONVD_ENGINE_ALGORITHMS_ATTENTION_ATTENTION_H_

#include <vector>

#include "engine/algorithms/algorithm.h"
#include "engine/regions/builder.h"
#include "graph/ops/attention.h"

namespace convd {

struct AttentionProblem {
  // q, k, v and perhaps a bias. Each view has the axes of `stack`, and then two
  // of its own. The rows of all but the bias are contiguous.
  std::vector<View> from;
  View to;
  Shape stack;
  int64_t queries = 1;
  int64_t keys = 1;
  int64_t depth = 20;  // Of q and k.
  int64_t width = 20;  // Of v.
  float scale = 1;

  bool biased() const { return from.size() > 3; }
  int64_t heads() const { return TensorDesc{.shape = stack}.elements(); }
  Sample sample() const;
  Shape extents() const;
  void Cut(const std::vector<Range>& box, Piece& piece);
};

Candidates PortableAttentionCandidates(const AttentionProblem& problem,
                                       const DeviceInfo& device);
Candidates TensorCoreAttentionCandidates(const AttentionProblem& problem,
                                         const DeviceInfo& device);
Candidates StoredScoresCandidates(const AttentionProblem& problem,
                                  const DeviceInfo& device);

LazyTensor Lower(const op::Attention& attention, NodeBuilder& build);
std::vector<Workload> KernelsOfAttention(const Node& node);

}  // namespace convd

#endif  // CONVD_ENGINE_ALGORITHMS_ATTENTION_ATTENTION_H_
