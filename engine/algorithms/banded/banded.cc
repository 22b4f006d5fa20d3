#include "engine/algorithms/banded/banded.h"

#include <utility>

#include "engine/algorithms/operator_parts/operator_kernel.h"

namespace convd {
namespace {

BandedProblem ProblemOf(const op::BandedMatMul& product, const Shape& x,
                        const Shape& bands, std::vector<View> from, View to) {
  const auto axis = static_cast<int>(product.axis);
  Shape y = x;
  y[axis] = bands[1];
  const Rows rows =
      RowsOf(x, y, AxesFrom(1, static_cast<int>(x.size()) - 1), {axis});
  return {.from = std::move(from),
          .to = std::move(to),
          .samples = x[0],
          .outer = rows.outer,
          .inner = rows.inner,
          .in_size = x[axis],
          .out_size = bands[1],
          .taps = bands[2] - 1};
}

}  // namespace

Sample BandedProblem::sample() const {
  const op::BandedMatMul product{2};
  const TensorDesc x{.shape = {3, 2, 4, 7}};
  const TensorDesc bands{.shape = {3, 9, 6}};
  return {
      ProblemOf(product, x.shape, bands.shape, {DenseView(x), DenseView(bands)},
                DenseView({.shape = {3, 2, 9, 7}})),
      product,
      {x, bands}};
}

void BandedProblem::Cut(const std::vector<Range>& box, Piece& piece) {
  const auto part = [&](int64_t size) -> std::vector<BoxAxis> {
    return {{samples, box[0]}, {outer, box[1]}, {size}, {inner, box[2]}};
  };
  piece.TakeDense(from[0], part(in_size));
  piece.TakeDense(from[1], {{samples, box[0]}, {out_size * (1 + taps)}});
  piece.TakeDense(to, part(out_size));
  samples = box[0].count;
  outer = box[1].count;
  inner = box[2].count;
}

Candidates BandedCandidates(const BandedProblem& p, const DeviceInfo& device) {
  const int64_t quads = CeilDiv(p.inner, 4);
  Dispatch dispatch = StartOperator({"ops/banded.kernel"},
                                    p.samples * p.outer * p.out_size * quads,
                                    p.taps + 1, device);
  dispatch.Divisor("QUADS", quads)
      .Divisor("OUT_SIZE", p.out_size)
      .Divisor("OUTER", p.outer)
      .Int("INNER", p.inner)
      .Int("IN_SIZE", p.in_size)
      .Int("TAPS", p.taps)
      .Int("SRC_TYPE", TypeCode(p.from[0].type))
      .Int("BANDS_TYPE", TypeCode(p.from[1].type))
      .Int("DST_TYPE", TypeCode(p.to.type))
      .Read("src", p.from[0].buffer)
      .Read("bands", p.from[1].buffer)
      .Write("dst", p.to.buffer);
  return OnlyCandidate(p.from, p.to, std::move(dispatch));
}

LazyTensor Lower(const op::BandedMatMul& product, NodeBuilder& build) {
  const Order order = RowMajor(build.input(0).rank());
  const LazyTensor x = build.Dense(build.input(0), order);
  const LazyTensor bands = build.Dense(build.input(1), RowMajor(3));
  LazyTensor y = build.Allocate(build.output(), order);
  build.Add(ProblemOf(product, x.shape, bands.shape, {x.view(), bands.view()},
                      y.view()));
  return y;
}

}  // namespace convd
