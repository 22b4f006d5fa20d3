// Converts reductions and running totals.
#include <limits>

#include "graph/onnx/onnx_node.h"
#include "graph/ops/cumulative.h"

namespace convd::importer {
namespace {

using enum ActivationKind;
using enum op::Function;
using Combine = op::Reduction::Kind;

// By the attributes that ReduceSum and its like share.
Tensor Reduced(const OnnxNode& n, const Tensor& x, Combine kind,
               bool always_keep_axes = false) {
  const Shape axes = n.Ints("axes", 1);
  const bool keep_axes = n.Int("keepdims", 1) != 0 || always_keep_axes;
  if (n.Int("noop_with_empty_axes", 0) != 0 && axes.empty()) return x;
  return n.g.Reduce(kind, x, axes, keep_axes);
}

// The input, in a type that holds its sums.
Tensor Widened(const OnnxNode& n) {
  const Tensor x = n.In(0);
  return x.type == DataType::kFloat16 ? n.g.Cast(x, DataType::kFloat32) : x;
}

// The input, for what integers cannot compute.
Tensor AsFloat(const OnnxNode& n) {
  return n.g.Cast(n.In(0), DataType::kFloat32);
}

template <Combine kKind>
Tensor Reduce(OnnxNode& n) {
  return Reduced(n, n.In(0), kKind);
}

Tensor ReduceMean(OnnxNode& n) {
  GraphBuilder& g = n.g;
  const Tensor x = n.In(0);
  if (IsReal(x.type)) return Reduced(n, x, Combine::kMean);
  const Tensor sum = Reduced(n, x, Combine::kSum);
  const Scalar sums =
      Compute(SizeOperation::kMaximum, Product(g.ShapeOf(sum)), 1);
  return g.Binary(kDivide, sum, g.Number(Product(g.ShapeOf(x)) / sums, x.type));
}

Tensor ReduceL1(OnnxNode& n) {
  GraphBuilder& g = n.g;
  const Tensor x = Widened(n);
  const Tensor sizes = IsReal(x.type)
                           ? g.Activate(x, kAbs)
                           : g.Binary(kMultiply, x, g.Unary(kSign, x));
  return g.Cast(Reduced(n, sizes, Combine::kSum), n.In(0).type);
}

Tensor ReduceSumSquare(OnnxNode& n) {
  const Tensor x = Widened(n);
  return n.g.Cast(Reduced(n, n.g.Binary(kMultiply, x, x), Combine::kSum),
                  n.In(0).type);
}

Tensor ReduceL2(OnnxNode& n) {
  const Tensor sum =
      Reduced(n, n.g.Activate(AsFloat(n), kSquare), Combine::kSum);
  return n.g.Cast(n.g.Activate(sum, kSqrt), n.In(0).type);
}

Tensor ReduceLogSum(OnnxNode& n) {
  return n.g.Cast(n.g.Unary(kLog, Reduced(n, AsFloat(n), Combine::kSum)),
                  n.In(0).type);
}

Tensor ReduceLogSumExp(OnnxNode& n) {
  constexpr float kLargest = std::numeric_limits<float>::max();
  GraphBuilder& g = n.g;
  const Tensor x = AsFloat(n);
  // The largest term is taken out so that none overflows, unless it is
  // infinite.
  const Tensor top = g.Activate(Reduced(n, x, Combine::kMax, true), kClamp,
                                {-kLargest, kLargest});
  const Tensor sum =
      Reduced(n, g.Unary(kExp, g.Binary(kSubtract, x, top)), Combine::kSum);
  return g.Cast(
      g.Binary(kAdd, g.Unary(kLog, sum), g.Reshape(top, g.ShapeOf(sum))),
      n.In(0).type);
}

template <Combine kKind>
Tensor FindIndex(OnnxNode& n) {
  return n.g.Apply(op::Reduction{kKind,
                                 {n.Int("axis", 0)},
                                 n.Int("keepdims", 1) != 0,
                                 n.Int("select_last_index", 0) != 0},
                   {n.In(0)});
}

template <op::Function kKind>
Tensor Cumulative(OnnxNode& n) {
  const Shape axis = n.Ints("the axis", 1);
  if (axis.size() != 1) return n.g.Refuse("the axis must be one number");
  return n.g.Apply(op::Cumulative{kKind, axis[0], n.Int("exclusive", 0) != 0,
                                  n.Int("reverse", 0) != 0},
                   {n.In(0)});
}

}  // namespace

std::span<const Converter> ReductionConverters() {
  static constexpr Converter kConverters[] = {
      {"ArgMax", FindIndex<Combine::kArgMax>},
      {"ArgMin", FindIndex<Combine::kArgMin>},
      {"CumProd", Cumulative<kMultiply>},
      {"CumSum", Cumulative<kAdd>},
      {"ReduceL1", ReduceL1},
      {"ReduceL2", ReduceL2},
      {"ReduceLogSum", ReduceLogSum},
      {"ReduceLogSumExp", ReduceLogSumExp},
      {"ReduceMax", Reduce<Combine::kMax>},
      {"ReduceMean", ReduceMean},
      {"ReduceMin", Reduce<Combine::kMin>},
      {"ReduceProd", Reduce<Combine::kProduct>},
      {"ReduceSum", Reduce<Combine::kSum>},
      {"ReduceSumSquare", ReduceSumSquare},
  };
  return kConverters;
}

}  // namespace convd::importer
