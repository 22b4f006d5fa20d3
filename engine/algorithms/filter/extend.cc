#include "engine/algorithms/filter/extend.h"

#include <algorithm>
#include <bit>
#include <utility>

#include "engine/algorithms/filter/real.h"
#include "engine/algorithms/operator_parts/operator_kernel.h"
#include "engine/algorithms/parts/axes.h"
#include "graph/ops/pad.h"

namespace convd {
namespace {

constexpr size_t kStackAxes = 6;

// Adds FILL_0 to FILL_3: two words for each part.
void AddFill(Dispatch& dispatch, const ExtendProblem& p) {
  for (size_t part = 0; part < p.fill.size(); ++part) {
    std::array<char, 8> bytes = {};
    SetNumber(bytes, p.to.type, 0, p.fill[part]);
    const auto words = std::bit_cast<std::array<int32_t, 2>>(bytes);
    dispatch.Int(CONVD_NUMBERED("FILL")[2 * part], words[0])
        .Int(CONVD_NUMBERED("FILL")[2 * part + 1], words[1]);
  }
}

void AddBoundary(Dispatch& dispatch, const ExtendProblem& p) {
  Dims period = p.size;
  Dims turn = {};
  for (int axis = kDepth; axis <= kWidth; ++axis) {
    if (p.boundary == op::Boundary::kReflect) {
      period[axis] = 2 * p.size[axis];
      turn[axis] = period[axis] - 1;
    } else if (p.boundary == op::Boundary::kMirror) {
      turn[axis] = period[axis] = std::max<int64_t>(2 * p.size[axis] - 2, 1);
    }
  }
  dispatch.Define("CONSTANT", static_cast<int>(op::Boundary::kConstant))
      .Define("NEAREST", static_cast<int>(op::Boundary::kNearest))
      .Int("BOUNDARY", static_cast<int>(p.boundary));
  AddInts(dispatch, {"PERIOD_D", "PERIOD_H", "PERIOD_W"}, period);
  AddInts(dispatch, {"TURN_D", "TURN_H", "TURN_W"}, turn);
  AddFill(dispatch, p);
}

}  // namespace

Sample ExtendProblem::sample() const {
  const TensorDesc x{to.type, {3, 1, 2, 5, 7}};
  return {ExtendProblem{.from = {DenseView(x)},
                        .to = DenseView({to.type, {3, 1, 3, 9, 18}}),
                        .stack = {3},
                        .size = {2, 5, 7},
                        .before = {1, 3, 2},
                        .padded = {3, 9, 18},
                        .boundary = op::Boundary::kMirror},
          op::Pad{op::PadMode::kReflect, {2, 3, 4}, {1, 3, 2}, {0, 1, 9}},
          {x}};
}

Candidates ExtendCandidates(const ExtendProblem& p, const DeviceInfo& device) {
  const View& image = p.from[0];
  const auto part_stride = image.strides.end() - 4;
  const TensorDesc stack{.shape = p.stack};
  std::array<View, 2> views = {
      DenseView(stack), View{.strides = {image.strides.begin(), part_stride}}};
  Shape sizes = Collapse(p.stack, views);
  if (sizes.size() > kStackAxes) {
    return absl::ResourceExhaustedError(
        "the image has too many separate axes beside the kernel's");
  }
  sizes.resize(kStackAxes, 1);
  views[1].strides.resize(kStackAxes);

  const int64_t quads = CeilDiv(p.padded[kWidth], 4);
  Dispatch dispatch = StartOperator(
      {"filter/real.h", "filter/convert.h", "filter/extend.kernel"},
      stack.elements() * p.parts * p.padded[kDepth] * p.padded[kHeight] * quads,
      2, device);
  RETURN_IF_ERROR(DefineReal(dispatch, p.to.type, device));
  for (size_t axis = 0; axis < kStackAxes; ++axis) {
    dispatch.Divisor(CONVD_NUMBERED("SIZE")[axis], sizes[axis])
        .Int(CONVD_NUMBERED("STRIDE")[axis], views[1].strides[axis]);
  }
  AddInts(dispatch, {"IN_D", "IN_H", "IN_W"}, p.size);
  AddInts(dispatch, {"STRIDE_D", "STRIDE_H", "STRIDE_W"},
          {part_stride[1], part_stride[2], part_stride[3]});
  AddInts(dispatch, {"BEFORE_D", "BEFORE_H", "BEFORE_W"}, p.before);
  AddDivisors(dispatch, {"PADDED_D", "PADDED_H", "PADDED_W"}, p.padded);
  AddBoundary(dispatch, p);
  dispatch.Divisor("QUADS", quads)
      .Int("PARTS", p.parts)
      .Int("PART_STRIDE", *part_stride)
      .Int("MARKS", p.marks ? 1 : 0)
      .Int("SRC_AT", image.offset)
      .Int("SRC_TYPE", TypeCode(image.type))
      .Define("DST_TYPE", TypeCode(p.to.type))
      .Read("src", image.buffer)
      .Write("dst", p.to.buffer);
  return OnlyCandidate(p.from, p.to, std::move(dispatch));
}

}  // namespace convd
