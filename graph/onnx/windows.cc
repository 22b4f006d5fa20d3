// Converts the operators that gather or scatter the cells of sliding windows.
#include "graph/onnx/windows.h"

#include <limits>

#include "graph/onnx/layers.h"
#include "graph/ops/grid_sample.h"
#include "graph/ops/mat_mul.h"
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
  // The least size that has so many positions.
  Scalar Covered(const Scalar& positions) const {
    return (positions - 1) * stride + span() - Padded(0);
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

Scalars PaddedSizes(const std::vector<Slide>& slides, const Scalars& sizes) {
  Scalars padded;
  for (size_t i = 0; i < slides.size(); ++i)
    padded.push_back(slides[i].Padded(sizes[i]));
  return padded;
}

// Adds each of `columns`, [N, C * taps, positions], to its cell of an image.
Tensor SummedIntoImage(GraphBuilder& g, const Tensor& columns,
                       const std::vector<Slide>& slides, const Scalars& sizes,
                       const Scalars& positions) {
  const Scalars padded = PaddedSizes(slides, sizes);
  const Tensor cells = FlatCells(g, slides, padded, positions);
  const Tensor terms =
      g.Reshape(columns, {0, -1, g.SizeOf(cells, 0), g.SizeOf(columns, 2)});
  const Tensor zeros =
      g.Expand(g.Number(0, terms.type),
               {g.SizeOf(terms, 0), g.SizeOf(terms, 1), Product(padded)});
  Tensor y = g.Reshape(g.Apply(op::Scatter{op::IndexForm::kSlices, 2, kAdd},
                               {zeros, cells, terms}),
                       Joined({0, 0}, padded));
  for (int i = 0; i < std::ssize(sizes); ++i)
    y = g.Slice(y, 2 + i, slides[i].before, sizes[i] + slides[i].before);
  return y;
}

Scalars PositionsIn(const std::vector<Slide>& slides, const Scalars& sizes) {
  Scalars positions;
  for (size_t i = 0; i < sizes.size(); ++i)
    positions.push_back(slides[i].Positions(sizes[i]));
  return positions;
}

Tensor Col2Im(OnnxNode& n) {
  const Scalars sizes = n.List("image_shape", 1);
  const std::vector<Slide> slides = ReadSlides(n, n.List("block_shape", 2));
  if (slides.size() != sizes.size())
    return n.g.Refuse("image_shape and block_shape differ in length");
  return SummedIntoImage(n.g, n.In(0), slides, sizes,
                         PositionsIn(slides, sizes));
}

// The elements of each window, as [N, C, taps, positions]. `cells` are the
// FlatCells of the padded image.
Tensor WindowsOf(GraphBuilder& g, const Tensor& image,
                 const std::vector<Slide>& slides, const Tensor& cells,
                 double padding) {
  op::Pad pad{.value = padding};
  for (size_t i = 0; i < slides.size(); ++i) {
    pad.axes.push_back(2 + static_cast<int64_t>(i));
    pad.before.emplace_back(slides[i].before);
    pad.after.emplace_back(slides[i].after);
  }
  return g.Gather(g.Reshape(g.Apply(pad, {image}), {0, 0, -1}), cells, 2);
}

// Of the filter that is input 1. Empty after an error.
std::vector<Slide> ReadFilterSlides(const OnnxNode& n) {
  const Scalars window = SpatialSizes(n.g, n.In(1));
  if (n.Has("kernel_shape")) {
    const Scalars declared = n.HostList("kernel_shape");
    const auto agree = [](const Scalar& size, const Scalar& wanted) {
      return !size.known() || size == wanted;
    };
    if (!std::ranges::equal(window, declared, agree))
      n.g.Refuse("kernel_shape is not that of the weights");
    return ReadSlides(n, declared);
  }
  return ReadSlides(n, window);
}

// Returns the sizes of a convolution's output, and refuses a fixed one below 1.
Scalars NotEmpty(GraphBuilder& g, Scalars sizes) {
  if (std::ranges::any_of(sizes, [](const Scalar& size) {
        return size.known() && size.number < 1;
      }))
    g.Refuse("its filter and its padding leave no output");
  return sizes;
}

Scalars TapsOf(const std::vector<Slide>& slides) {
  Scalars taps;
  for (const Slide& slide : slides) taps.push_back(slide.taps);
  return taps;
}

Tensor MaxUnpool(OnnxNode& n) {
  GraphBuilder& g = n.g;
  const Tensor x = n.In(0);
  const std::vector<Slide> slides = ReadSlides(n, n.HostList("kernel_shape"));
  if (std::ssize(slides) + 2 != x.rank)
    return g.Refuse("kernel_shape needs a size for each spatial axis");
  Scalars shape = g.ShapeOf(x);
  for (size_t i = 0; i < slides.size(); ++i)
    shape[2 + i] = slides[i].Covered(shape[2 + i]);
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
  const std::vector<Slide> slides = ReadFilterSlides(n);
  const Scalars window = TapsOf(slides);
  if (slides.size() != 2 || x.rank != 4)
    return n.Unsupported("an image that has not two spatial axes");
  const Scalar batch = g.SizeOf(x, 0);
  const Scalar groups = n.Real("offset_group", 1);
  const Scalar taps = Product(window);
  const Scalars sizes = SpatialSizes(g, x);
  const Scalars positions = PositionsIn(slides, sizes);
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

Tensor ConvolveByProduct(const OnnxNode& n) {
  GraphBuilder& g = n.g;
  if (AutoPadOf(n) != AutoPad::kNotSet || n.Has("output_shape")) {
    return n.Unsupported("auto_pad or output_shape, with computed weights");
  }
  const std::vector<Slide> slides = ReadFilterSlides(n);
  const Tensor x = n.In(0);
  if (std::ssize(slides) + 2 != x.rank)
    return g.Refuse("the input and the weights differ in their number of axes");
  const Scalar groups = n.Real("group", 1);
  if (groups.number < 1) return g.Refuse("group must be at least 1");
  // Where the weights' sizes are free, this checks those of each request.
  const Tensor weights = g.Expand(n.In(1), TapsOf(slides));
  const Scalar terms = g.SizeOf(weights, 1) * Product(TapsOf(slides));
  const Tensor matrices = g.Reshape(weights, {groups, -1, terms});
  Scalars sizes = SpatialSizes(g, x);
  if (n.Is("Conv")) {
    const Scalars positions = NotEmpty(g, PositionsIn(slides, sizes));
    const Tensor cells =
        FlatCells(g, slides, PaddedSizes(slides, sizes), positions);
    const Tensor columns = g.Reshape(WindowsOf(g, x, slides, cells, 0),
                                     {0, groups, terms, Product(positions)});
    return g.Reshape(g.Apply(op::MatMul{}, {matrices, columns}),
                     Joined({0, g.SizeOf(weights, 0)}, positions));
  }
  const Scalars positions = sizes;
  Scalars extra = n.HostList("output_padding");
  if (extra.empty()) extra.resize(sizes.size(), 0);
  if (extra.size() != sizes.size() ||
      std::ranges::any_of(extra, [](const Scalar& e) { return e.number < 0; }))
    return g.Refuse("output_padding needs a value of at least 0 for each axis");
  for (size_t i = 0; i < sizes.size(); ++i)
    sizes[i] = slides[i].Covered(positions[i]) + extra[i];
  const Tensor columns = g.Apply(
      op::MatMul{}, {g.Transpose(matrices, {0, 2, 1}),
                     g.Reshape(x, {0, groups, -1, Product(positions)})});
  return SummedIntoImage(g, g.Reshape(columns, {0, -1, Product(positions)}),
                         slides, NotEmpty(g, sizes), positions);
}

Tensor IndicesOfMaxima(const OnnxNode& n, const op::Pool& pool,
                       const Tensor& maxima) {
  GraphBuilder& g = n.g;
  if (pool.padding_mode != PaddingMode::kExplicit)
    return n.Unsupported("auto_pad, with the indices");
  std::vector<Slide> slides = ReadSlides(n, n.HostList("kernel_shape"));
  if (!g.status().ok()) return {};
  const Tensor x = n.In(0);
  const Scalars positions = SpatialSizes(g, maxima);
  for (Slide& slide : slides) slide.after += slide.stride;  // For ceil_mode.
  const Tensor cells =
      FlatCells(g, slides, PaddedSizes(slides, SpatialSizes(g, x)), positions);
  const auto windows = [&](const Tensor& image) {
    return WindowsOf(g, image, slides, cells,
                     -std::numeric_limits<double>::infinity());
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
