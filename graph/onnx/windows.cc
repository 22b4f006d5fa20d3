// Converts the operators that gather or scatter the cells of sliding windows.
#include "graph/onnx/windows.h"

#include <limits>

#include "graph/onnx/layers.h"
#include "graph/ops/grid_sample.h"
#include "graph/ops/pad.h"
#include "graph/ops/scatter.h"

namespace convd::importer {
namespace {

using enum op::Function;

// How a window slides along one spatial axis.
struct Slide {
  Scalar span() const { return (taps - 1) * dilation + 1; }
  Scalar Padded(const Scalar& size) const { return size + before + after; }
  Scalar Positions(const Scalar& size) const {
    return Compute(SizeOperation::kFloor, (Padded(size) - span()) / stride) + 1;
  }

  Scalar taps;
  double stride = 1;
  double dilation = 1;
  double before = 0;
  double after = 0;
};

// Empty after an error.
std::vector<Slide> ReadSlides(const OnnxNode& n, const Scalars& window) {
  const size_t axes = window.size();
  const auto list = [&](std::string_view name, size_t count, int64_t least) {
    Shape values = n.Has(name) ? n.Ints(name) : Shape(count, least);
    if (values.size() != count ||
        std::ranges::any_of(values, [&](int64_t x) { return x < least; })) {
      n.g.Refuse(name, " must have ", count, " values of at least ", least);
    }
    return std::vector<double>(values.begin(), values.end());
  };
  const auto strides = list("strides", axes, 1);
  const auto dilations = list("dilations", axes, 1);
  const auto pads = list("pads", 2 * axes, 0);
  if (axes < 1 || axes > kMaxRank) n.g.Refuse("the window has ", axes, " axes");
  std::vector<Slide> slides;
  for (size_t i = 0; i < axes && n.g.status().ok(); ++i) {
    slides.push_back(
        {window[i], strides[i], dilations[i], pads[i], pads[axes + i]});
  }
  return slides;
}

// Where each tap of each window lies along axis `index` of the padded image, as
// [taps..., positions...].
Tensor CellsAlong(GraphBuilder& g, const std::vector<Slide>& slides, int index,
                  const Scalar& positions) {
  const int axes = static_cast<int>(slides.size());
  const Slide& slide = slides[index];
  return g.Binary(
      kAdd, g.Along(g.Iota(slide.taps, slide.dilation), index, 2 * axes),
      g.Along(g.Iota(positions, slide.stride), axes + index, 2 * axes));
}

// The same as row-major indices into an image of `sizes`: [taps, positions].
Tensor FlatCells(GraphBuilder& g, const std::vector<Slide>& slides,
                 const Scalars& sizes, const Scalars& positions) {
  Tensor cells = g.Integer(0);
  for (int i = 0; i < std::ssize(slides); ++i) {
    cells = g.Binary(kAdd, g.Binary(kMultiply, cells, g.Integer(sizes[i])),
                     CellsAlong(g, slides, i, positions[i]));
  }
  return g.Reshape(cells, {-1, Product(positions)});
}

Scalars SpatialSizes(GraphBuilder& g, const Tensor& x) {
  const Scalars shape = g.ShapeOf(x);
  return {shape.begin() + std::min(x.rank, 2), shape.end()};
}

Scalars Joined(Scalars front, const Scalars& back) {
  front.insert(front.end(), back.begin(), back.end());
  return front;
}

Tensor Col2Im(OnnxNode& n) {
  GraphBuilder& g = n.g;
  const Scalars sizes = n.List("image_shape", 1);
  const std::vector<Slide> slides = ReadSlides(n, n.List("block_shape", 2));
  if (slides.size() != sizes.size())
    return g.Refuse("image_shape and block_shape differ in length");
  Scalars padded;
  Scalars positions;
  for (size_t i = 0; i < sizes.size(); ++i) {
    padded.push_back(slides[i].Padded(sizes[i]));
    positions.push_back(slides[i].Positions(sizes[i]));
  }
  const Tensor cells = FlatCells(g, slides, padded, positions);
  const Tensor columns =
      g.Reshape(n.In(0), {0, -1, g.SizeOf(cells, 0), g.SizeOf(n.In(0), 2)});
  const Tensor zeros =
      g.Expand(g.Number(0, columns.type),
               {g.SizeOf(columns, 0), g.SizeOf(columns, 1), Product(padded)});
  Tensor y = g.Reshape(g.Apply(op::Scatter{op::IndexForm::kSlices, 2, kAdd},
                               {zeros, cells, columns}),
                       Joined({0, 0}, padded));
  for (int i = 0; i < std::ssize(sizes); ++i)
    y = g.Slice(y, 2 + i, slides[i].before, sizes[i] + slides[i].before);
  return y;
}

Tensor MaxUnpool(OnnxNode& n) {
  GraphBuilder& g = n.g;
  const Tensor x = n.In(0);
  const std::vector<Slide> slides = ReadSlides(n, n.HostList("kernel_shape"));
  if (std::ssize(slides) + 2 != x.rank)
    return g.Refuse("kernel_shape needs a size for each spatial axis");
  Scalars shape = g.ShapeOf(x);
  for (size_t i = 0; i < slides.size(); ++i) {
    shape[2 + i] = (shape[2 + i] - 1) * slides[i].stride + slides[i].span() -
                   slides[i].Padded(0);
  }
  if (n.Has(2)) shape = n.List("output_shape", 2);
  const Tensor zeros = g.Expand(g.Number(0, x.type), {Product(shape)});
  return g.Reshape(g.Apply(op::Scatter{}, {zeros, g.Flat(n.In(1)), g.Flat(x)}),
                   shape);
}

// Samples each tap at its own place, and then sums the taps as channels.
Tensor DeformConv(OnnxNode& n) {
  GraphBuilder& g = n.g;
  const Tensor x = n.In(0);
  const Tensor weights = n.In(1);
  const Scalars window = SpatialSizes(g, weights);
  if (n.Has("kernel_shape") && n.Ints("kernel_shape") != g.Known(window))
    return g.Refuse("kernel_shape is not that of the weights");
  const std::vector<Slide> slides = ReadSlides(n, window);
  if (slides.size() != 2 || x.rank != 4)
    return n.Unsupported("an image that has not two spatial axes");
  const Scalar batch = g.SizeOf(x, 0);
  const Scalar groups = n.Real("offset_group", 1);
  const Scalar taps = Product(window);
  const Scalars sizes = SpatialSizes(g, x);
  const Scalars positions = {slides[0].Positions(sizes[0]),
                             slides[1].Positions(sizes[1])};
  const Scalars grid = Joined(Joined({batch * groups}, window), positions);
  const Tensor offsets =
      g.Reshape(g.Cast(n.In(2), DataType::kFloat32),
                {batch * groups, taps, 2, Product(positions)});
  std::vector<Tensor> coordinates;
  for (const int i : {1, 0}) {  // A grid has the innermost axis first.
    const Tensor cells =
        g.Cast(CellsAlong(g, slides, i, positions[i]), DataType::kFloat32);
    const Tensor centers =
        g.Binary(kAdd, cells, g.Number(0.5 - slides[i].before - sizes[i] / 2));
    const Tensor moved =
        g.Binary(kAdd, g.Reshape(g.Slice(offsets, 2, i, i + 1), grid), centers);
    coordinates.push_back(
        g.Reshape(g.Binary(kDivide, moved, g.Number(sizes[i] / 2)),
                  {0, taps, Product(positions), 1}));
  }
  Tensor samples = g.Apply(op::GridSample{},
                           {g.Reshape(x, Joined({batch * groups, -1}, sizes)),
                            g.Concat(coordinates, 3)});
  if (n.Has(4))
    samples = g.Binary(
        kMultiply, samples,
        g.Reshape(n.In(4), {batch * groups, 1, taps, Product(positions)}));

  op::Layer layer;
  std::get<Convolution>(layer.operation).groups = n.Int("group", 1);
  layer.fast_math = n.fast_math;
  layer.Set(Slot::kWeights, g.AsConstant(g.Reshape(weights, {0, -1, 1, 1})));
  const Tensor y = g.Apply(
      layer,
      {g.Reshape(samples, Joined({batch, g.SizeOf(x, 1) * taps}, positions))});
  return n.Has(3) ? g.Binary(kAdd, y, g.Along(n.In(3), 1, 4)) : y;
}

}  // namespace

Tensor IndicesOfMaxima(const OnnxNode& n, const op::Pool& pool,
                       const Tensor& maxima) {
  GraphBuilder& g = n.g;
  if (pool.padding_mode != PaddingMode::kExplicit)
    return n.Unsupported("auto_pad, with the indices");
  const std::vector<Slide> slides = ReadSlides(n, n.HostList("kernel_shape"));
  if (!g.status().ok()) return {};
  const Tensor x = n.In(0);
  const Scalars sizes = SpatialSizes(g, x);
  const Scalars positions = SpatialSizes(g, maxima);
  op::Pad pad{.value = -std::numeric_limits<double>::infinity()};
  Scalars padded;
  for (size_t i = 0; i < slides.size(); ++i) {
    pad.axes.push_back(2 + static_cast<int64_t>(i));
    pad.before.emplace_back(slides[i].before);
    pad.after.emplace_back(slides[i].after +
                           slides[i].stride);  // For ceil_mode.
    padded.push_back(sizes[i] + pad.before[i] + pad.after[i]);
  }
  // Each is [N, C, taps, positions].
  const Tensor cells = FlatCells(g, slides, padded, positions);
  const auto windows = [&](const Tensor& image) {
    return g.Gather(g.Reshape(g.Apply(pad, {image}), {0, 0, -1}), cells, 2);
  };
  Shape order = {0, 1};
  Scalars stored = g.ShapeOf(x);
  const bool by_columns = n.Int("storage_order", 0) != 0;
  for (int axis = 2; axis < x.rank; ++axis)
    order.push_back(by_columns ? x.rank + 1 - axis : axis);
  if (by_columns) std::reverse(stored.begin() + 2, stored.end());
  const Tensor indices = g.Transpose(
      g.Reshape(g.Range(DataType::kInt32, 0, 1, Product(stored)), stored),
      order);
  const Tensor best =
      g.Reduce(op::Reduction::Kind::kArgMax,
               windows(g.Cast(x, DataType::kFloat32)), {2}, true);
  return g.Reshape(
      g.Cast(g.Gather(windows(indices), best, 2, op::IndexForm::kElements),
             DataType::kInt64),
      g.ShapeOf(maxima));
}

std::span<const Converter> WindowConverters() {
  static constexpr Converter kConverters[] = {
      {"Col2Im", Col2Im}, {"DeformConv", DeformConv}, {"MaxUnpool", MaxUnpool}};
  return kConverters;
}

}  // namespace convd::importer
