#include "engine/check/stand_ins.h"

#include <algorithm>
#include <limits>

#include "engine/plan/dispatch.h"

namespace convd {
namespace {

// Together, more positions than the tallest tile has rows. The batch has a
// sample for each kind of bad value in known_layer.cc.
constexpr int64_t kBatch = 4;
constexpr Dims kOutput = {2, 5, 15};
// A stand-in may be larger than its problem, up to this many input elements.
constexpr int64_t kSmallInput = 4 << 20;

struct Caps {
  int64_t channels;  // A multiple of 16.
  int64_t step;      // Of strides and dilations.
  int64_t batch = kBatch;
  Dims output = kOutput;
  bool keeps_row_alignment = false;  // Of the input's width and left padding.
};

// Kernels depend on the alignment of a count, so that is kept.
int64_t Capped(int64_t count, int64_t cap, int64_t alignment) {
  return count <= cap ? count : cap - alignment + count % alignment;
}

Problem Shrunk(Problem p, const Caps& caps) {
  const int64_t width = p.input[kWidth];
  const int64_t left = p.pad[kWidth];
  const bool flat = p.input[kDepth] == 1 && p.output[kDepth] == 1;
  p.batch = caps.batch;
  p.groups = Capped(p.groups, 16, 8);
  p.in_channels = Capped(p.in_channels, caps.channels, 16);
  p.out_channels = Capped(p.out_channels, caps.channels, 16);
  p.feature_block = 1;
  for (Margins* margins :
       {&p.input_margins, &p.output_margins, &p.residual_margins}) {
    *margins = {std::min<int64_t>(margins->before, 16),
                std::min<int64_t>(margins->after, 32)};
  }
  if (p.scale_count > 1) p.scale_count = p.all_out_channels();
  if (p.zero_point_count > 1) p.zero_point_count = p.all_out_channels();
  for (int axis = flat ? kHeight : kDepth; axis <= kWidth; ++axis) {
    p.stride[axis] = std::min(p.stride[axis], caps.step);
    p.dilation[axis] = std::min(p.dilation[axis], caps.step);
    p.pad[axis] = p.filter[axis] > 1 ? 1 : 0;
    p.output[axis] = caps.output[axis];
    const int64_t cells = (p.output[axis] - 1) * p.stride[axis] +
                          p.window(axis) - 2 * p.pad[axis];
    p.input[axis] = CeilDiv(std::max<int64_t>(cells, 1), p.upsample[axis]);
  }
  if (caps.keeps_row_alignment) {
    p.pad[kWidth] = left & 3;
    p.input[kWidth] += (width - p.input[kWidth]) & 3;
  }
  return p;
}

}  // namespace

std::vector<Problem> StandInsFor(const Problem& problem) {
  constexpr int64_t kNone = std::numeric_limits<int64_t>::max();
  std::vector<Problem> stand_ins;
  // The widest tiles and the longest sums need the second, the longest
  // filters the fourth, and the stem kernel the last.
  for (const Caps& caps : {Caps{48, 3}, Caps{272, 3}, Caps{kNone, kNone},
                           Caps{kNone, kNone, 1, {2, 1, 3}},
                           Caps{272, 16, kBatch, kOutput, true}}) {
    const Problem small = Shrunk(problem, caps);
    // In floating point, since dilations can make it overflow.
    auto elements = static_cast<double>(small.batch * small.all_in_channels());
    for (const int64_t size : small.input)
      elements *= static_cast<double>(size);
    if (elements <=
        static_cast<double>(std::max(problem.input_elements(), kSmallInput))) {
      stand_ins.push_back(small);
    }
  }
  return stand_ins;
}

}  // namespace convd
