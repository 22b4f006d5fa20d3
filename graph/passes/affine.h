// Scales and shifts of channels, which passes move into the node before them.
#ifndef CONVD_GRAPH_PASSES_AFFINE_H_
#define CONVD_GRAPH_PASSES_AFFINE_H_

#include <cstdint>
#include <optional>
#include <vector>

#include "graph/graph.h"

namespace convd::pass {

// Where a tensor has its channels.
struct Channels {
  int rank = 0;
  int axis = 0;
  int64_t count = 1;
};

// x * scale + shift, for each channel.
struct Affine {
  explicit Affine(int64_t channels) : scale(channels, 1), shift(channels, 0) {}

  bool scales() const;
  bool is_finite() const;
  void Then(const Affine& next);

  std::vector<double> scale;
  std::vector<double> shift;
};

// For two of those at a time, and the elements of one operand.
inline constexpr int64_t kAffineBytesPerChannel = 6 * sizeof(double);

// What `node` does to its input `x`, if that is a scale or a shift by
// constants.
std::optional<Affine> AffineOf(const Node& node, const Value* x,
                               const Channels& channels);

}  // namespace convd::pass

#endif  // CONVD_GRAPH_PASSES_AFFINE_H_
