// Converts the operators that take or give indices.
#include "graph/onnx/indexing.h"

#include <utility>

#include "graph/ops/arg_sort.h"
#include "graph/ops/scatter.h"

namespace convd::importer {
namespace {

using enum op::Function;
using op::IndexForm;

// A kernel cannot refuse an index, so constant ones are checked here. Gives
// `x`, or the part of it that the indices need, which a request that is too
// short for them then fails to make.
Tensor Checked(GraphBuilder& g, const Tensor& x, int axis,
               const Tensor& indices) {
  if (!indices.is_constant() || indices.host->size() == 0 || !g.status().ok())
    return x;
  double least = 0;
  double most = 0;
  for (int64_t i = 0; i < indices.host->size(); ++i) {
    least = std::min(least, indices.host->Number(i));
    most = std::max(most, indices.host->Number(i));
  }
  Scalars shape = g.ShapeOf(x);
  const Scalar size = std::exchange(shape[axis], most + 1);
  if (!size.known())
    return least < 0 ? x : g.Reshape(g.Slice(x, axis, 0, most + 1), shape);
  if (least >= -size.number && most < size.number) return x;
  return g.Refuse("the index ", most < size.number ? least : most,
                  " is out of range");
}

// As slices, which move no data and keep a size a formula.
Tensor GatherFew(const OnnxNode& n, int axis) {
  GraphBuilder& g = n.g;
  const Tensor x = n.In(0);
  std::vector<Tensor> parts;
  for (const Scalar& index : n.HostList("indices", 1)) {
    const Scalar last = Compute(SizeOperation::kEqual, index, -1);
    parts.push_back(g.Slice(x, axis, index, index + 1 + last * kPastAnySize));
    if (g.SizeOf(parts.back(), axis).Is(0))
      return g.Refuse("the index ", index.number, " is out of range");
  }
  if (!g.status().ok()) return {};
  Scalars shape = g.ShapeOf(x);
  const Scalars picked = g.ShapeOf(n.In(1));
  shape.insert(shape.erase(shape.begin() + axis), picked.begin(), picked.end());
  return g.Reshape(g.Concat(std::move(parts), axis), shape);
}

Tensor Gather(OnnxNode& n) {
  constexpr int64_t kMostSizes = 64;
  GraphBuilder& g = n.g;
  const Tensor x = n.In(0);
  const Tensor indices = n.In(1);
  const int axis = g.Axis(n.Int("axis", 0), x.rank);
  const bool has_formulas =
      x.host && !(x.is_constant() && indices.is_constant());
  const int64_t count = indices.host ? indices.host->size() : 0;
  if (count == 1 || (count > 1 && count <= kMostSizes && has_formulas))
    return GatherFew(n, axis);
  return g.Gather(Checked(g, x, axis, indices), indices, axis);
}

Tensor GatherElements(OnnxNode& n) {
  const int axis = n.g.Axis(n.Int("axis", 0), n.In(0).rank);
  return n.g.Gather(Checked(n.g, n.In(0), axis, n.In(1)), n.In(1), axis,
                    IndexForm::kElements);
}

Tensor GatherNd(OnnxNode& n) {
  return n.g.Gather(n.In(0), n.In(1), n.Int("batch_dims", 0),
                    IndexForm::kTuples);
}

Tensor Scatter(OnnxNode& n) {
  op::Scatter scatter{
      .form = IndexForm::kTuples,
      .reduction = n.Choice("reduction", op::Scatter::kReductions)};
  if (!n.Is("ScatterND")) {
    scatter.form = IndexForm::kElements;
    scatter.axis = n.Int("axis", 0);
    Checked(n.g, n.In(0), n.g.Axis(scatter.axis, n.In(0).rank), n.In(1));
  }
  return n.g.Apply(scatter, {n.In(0), n.In(1), n.In(2)});
}

Tensor TopK(OnnxNode& n) {
  n.Ignore({"sorted"});  // They always are.
  const op::ArgSort sort{
      n.Int("axis", -1), n.Int("largest", 1) != 0, {n.One("k", 1)}};
  const Tensor indices = n.g.Apply(sort, {n.In(0)});
  n.outputs = {std::nullopt, indices};
  return n.g.Gather(n.In(0), indices, sort.axis, IndexForm::kElements);
}

Tensor IndicesOfNonZero(GraphBuilder& g, const Tensor& x) {
  return g.IndicesOfTrue(g.Flat(g.Cast(x, DataType::kBool)),
                         Product(g.ShapeOf(x)));
}

Tensor NonZero(OnnxNode& n) {
  GraphBuilder& g = n.g;
  Tensor flat = g.Unsqueeze(IndicesOfNonZero(g, n.In(0)), 0);
  const Scalars shape = g.ShapeOf(n.In(0));
  if (shape.size() <= 1) return flat;
  Scalars strides;
  for (size_t axis = 1; axis <= shape.size(); ++axis)
    strides.push_back(Product(std::span(shape).subspan(axis)));
  return g.Binary(kModulo,
                  g.Binary(kDivide, flat, g.Along(g.Integers(strides), 0, 2)),
                  g.Along(g.Integers(shape), 0, 2));
}

Tensor Compress(OnnxNode& n) {
  const Tensor x = n.Has("axis") ? n.In(0) : n.g.Flat(n.In(0));
  return n.g.Gather(x, IndicesOfNonZero(n.g, n.In(1)), n.Int("axis", 0));
}

// Whether each of `indices`, which has size 1 on `axis`, names each of `depth`
// places along it.
Tensor IsPlace(GraphBuilder& g, const Tensor& indices, int axis,
               const Scalar& depth) {
  return g.Binary(kEqual, indices, g.Along(g.Iota(depth), axis, indices.rank));
}

Tensor OneHot(OnnxNode& n) {
  GraphBuilder& g = n.g;
  const int axis = g.Axis(n.Int("axis", -1), n.In(0).rank + 1);
  const Scalar depth = Compute(SizeOperation::kTruncate, n.One("depth", 1));
  Tensor indices = g.Unsqueeze(g.Cast(n.In(0), DataType::kInt64), axis);
  indices = g.Where(g.Binary(kLess, indices, g.Integer(0)),
                    g.Binary(kAdd, indices, g.Integer(depth)), indices);
  const Tensor values = g.Reshape(n.In(2), {2});
  return g.Where(IsPlace(g, indices, axis, depth), g.Slice(values, 0, 1, 2),
                 g.Slice(values, 0, 0, 1));
}

Tensor Hardmax(OnnxNode& n) {
  GraphBuilder& g = n.g;
  Tensor x = n.In(0);
  const Scalars shape = g.ShapeOf(x);
  const int axis = g.Axis(n.Int("axis", n.opset < 13 ? 1 : -1), x.rank);
  Scalars rows(axis, 0);
  rows.emplace_back(-1);
  if (n.opset < 13) x = g.Reshape(x, rows);
  const Tensor best = g.Reduce(op::Reduction::Kind::kArgMax, x, {axis}, true);
  return g.Reshape(g.Cast(IsPlace(g, best, axis, g.SizeOf(x, axis)), x.type),
                   shape);
}

// Of each element of the matrices in `x`: its column less its row.
Tensor Diagonals(GraphBuilder& g, const Tensor& x) {
  return g.Binary(kSubtract, g.Iota(g.SizeOf(x, x.rank - 1)),
                  g.Along(g.Iota(g.SizeOf(x, x.rank - 2)), 0, 2));
}

Tensor Trilu(OnnxNode& n) {
  GraphBuilder& g = n.g;
  const Tensor x = n.In(0);
  const Tensor k = n.Has(1) ? g.Reshape(n.In(1), {}) : g.Integer(0);
  const Tensor diagonals = Diagonals(g, x);
  const Tensor kept = n.Int("upper", 1) != 0
                          ? g.Binary(kLessOrEqual, k, diagonals)
                          : g.Binary(kLessOrEqual, diagonals, k);
  return g.Where(kept, x, g.Number(0, x.type));
}

Tensor EyeLike(OnnxNode& n) {
  GraphBuilder& g = n.g;
  const DataType type =
      n.Has("dtype") ? g.Keep(TypeOfOnnx(n.Int("dtype", 0))) : n.In(0).type;
  return g.Cast(
      g.Binary(kEqual, Diagonals(g, n.In(0)), g.Integer(n.Real("k", 0))), type);
}

Tensor ReverseSequence(OnnxNode& n) {
  GraphBuilder& g = n.g;
  const Tensor x = n.In(0);
  Shape order = {n.Int("time_axis", 0), n.Int("batch_axis", 1)};
  while (std::ssize(order) < x.rank) order.push_back(std::ssize(order));
  if (order[0] + order[1] != 1 || order[0] * order[1] != 0)
    return g.Refuse("time_axis and batch_axis must be 0 and 1");
  return g.Transpose(ReverseSteps(g, g.Transpose(x, order), n.In(1)), order);
}

}  // namespace

Tensor ReverseSteps(GraphBuilder& g, const Tensor& x, const Tensor& lengths) {
  const Tensor steps = g.Along(g.Iota(g.SizeOf(x, 0)), 0, 2);
  const Tensor mirrored = g.Binary(
      kSubtract,
      g.Binary(kSubtract, g.Cast(lengths, DataType::kInt64), g.Integer(1)),
      steps);
  const Tensor sources =
      g.Where(g.Binary(kLess, mirrored, g.Integer(0)), steps, mirrored);
  return g.Gather(x, g.Expand(g.Along(sources, 0, x.rank), g.ShapeOf(x)), 0,
                  IndexForm::kElements);
}

std::span<const Converter> IndexingConverters() {
  static constexpr Converter kConverters[] = {
      {"Compress", Compress},
      {"EyeLike", EyeLike},
      {"Gather", Gather},
      {"GatherElements", GatherElements},
      {"GatherND", GatherNd},
      {"Hardmax", Hardmax},
      {"NonZero", NonZero},
      {"OneHot", OneHot},
      {"ReverseSequence", ReverseSequence},
      {"Scatter", Scatter},
      {"ScatterElements", Scatter},
      {"ScatterND", Scatter},
      {"TopK", TopK},
      {"Trilu", Trilu},
  };
  return kConverters;
}

}  // namespace convd::importer
