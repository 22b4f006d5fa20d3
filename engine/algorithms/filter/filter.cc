#include "engine/algorithms/filter/filter.h"

#include <algorithm>
#include <utility>

#include "engine/algorithms/filter/combine.h"
#include "engine/algorithms/filter/correlate.h"
#include "engine/algorithms/filter/extend.h"
#include "graph/ops/constant.h"

namespace convd {
namespace {

using Form = CombineProblem::Form;

// An axis that the kernel does not run along joins the planes if it is this
// long. Their rows are then read as they lie in memory.
constexpr int64_t kLeastPlaneAxis = 16;
// A layer takes any more, since it can split a long sum.
constexpr int64_t kMostOwnTaps = 1024;

Problem SizesOf(DataType type, int64_t batch, int64_t groups, const Dims& input,
                const Dims& filter) {
  Problem sizes{.batch = batch,
                .groups = groups,
                .input = input,
                .filter = filter,
                .type = type};
  for (int axis = kDepth; axis <= kWidth; ++axis) {
    sizes.output[axis] = input[axis] - filter[axis] + 1;
  }
  return sizes;
}

// Planes are dense: [stack][kernel part][image part][depth][height][width]. In
// the stack, the axes that share a kernel come before the groups.
class FilterRegions {
 public:
  FilterRegions(const op::Filter& filter, NodeBuilder& build)
      : filter_(filter),
        build_(build),
        type_(build.input(1).type),
        passes_(filter.PassCount(build.operands())),
        image_(ToShape(*filter.ImageShape(build.operands()[0]))),
        result_(build.output().shape) {
    if (filter.complex_result()) result_.pop_back();
    ChooseAxes();
    const Shape taps = filter.Taps(build.operands());
    for (int i = kDepth; i <= kWidth; ++i) {
      if (space_[i] < 0) continue;
      size_[i] = image_[space_[i]];
      padded_[i] = result_[space_[i]];
      if (const auto index = KernelAxis(i)) {
        before_[i] = filter.Overhang(*index, size_[i], taps[*index]);
        padded_[i] += taps[*index] - 1;
      }
    }
  }

  LazyTensor Lower() {
    const View image = ImageView();
    return Finish(filter_.iterations > 0 ? Deconvolve(image)
                                         : Correlate(image, 1));
  }

 private:
  struct Planes {
    View view;  // Without strides.
    Dims size;
  };

  int rank() const { return static_cast<int>(image_.size()); }
  int64_t batch() const {
    return TensorDesc{.shape = StackShape()}.elements() *
           filter_.image_parts() / filter_.groups();
  }

  void ChooseAxes() {
    std::vector<int> space = *ResolveAxes(filter_.axes, rank());
    const std::vector<int> groups = *ResolveAxes(filter_.group_axes, rank());
    const int first = space.empty() ? 0 : space.front();
    for (int axis = rank() - 1; axis >= 0; --axis) {
      if (std::ranges::count(space, axis) > 0 ||
          std::ranges::count(groups, axis) > 0) {
        continue;
      }
      if (space.size() < space_.size() && axis >= first &&
          image_[axis] >= kLeastPlaneAxis) {
        space.push_back(axis);
      } else {
        stack_.insert(stack_.begin(), axis);
      }
    }
    stack_.insert(stack_.end(), groups.begin(), groups.end());
    std::ranges::sort(space);
    std::ranges::copy(space, space_.end() - space.size());
  }

  // Which of the kernel's axes the planes' `axis` is.
  std::optional<size_t> KernelAxis(int axis) const {
    const auto found = std::ranges::find(filter_.axes, space_[axis] - rank());
    if (space_[axis] < 0 || found == filter_.axes.end()) return std::nullopt;
    return found - filter_.axes.begin();
  }

  // With the kernel's parts.
  Shape StackShape() const {
    Shape shape;
    for (const int axis : stack_) shape.push_back(result_[axis]);
    shape.push_back(filter_.kernel_parts());
    return shape;
  }

  Shape ShapeOf(const Dims& size) const {
    Shape shape = StackShape();
    shape.push_back(filter_.image_parts());
    shape.insert(shape.end(), size.begin(), size.end());
    return shape;
  }

  Planes Allocate(const Dims& size) {
    const int64_t cells = TensorDesc{.shape = ShapeOf(size)}.elements();
    return {build_.Allocate({type_, {cells}}, {0}).view(), size};
  }

  View ViewOf(const Planes& planes) const {
    View view = planes.view;
    view.strides = BroadcastStrides(ShapeOf(planes.size), stack_.size() + 5);
    return view;
  }

  // The input, with the axes of the planes.
  View ImageView() {
    View view = build_.Settled(build_.input(0)).view();
    Shape strides = std::exchange(view.strides, {});
    int64_t part_stride = 0;
    if (filter_.complex_image) {
      part_stride = strides.back();
      strides.pop_back();
    }
    strides.insert(strides.begin(), rank() - strides.size(), 0);
    const auto add = [&](int axis) {
      view.strides.push_back(axis < 0 || image_[axis] == 1 ? 0 : strides[axis]);
    };
    std::ranges::for_each(stack_, add);
    view.strides.insert(view.strides.end(), {0, part_stride});
    std::ranges::for_each(space_, add);
    return view;
  }

  // In mode "valid", only a kernel that is larger than the image leaves it. The
  // two then swap their roles, and nothing outside counts.
  bool OutsideIsZero() const {
    return filter_.mode == op::ConvolveMode::kValid ||
           (filter_.boundary == op::Boundary::kConstant && filter_.cval == 0 &&
            filter_.cval_imaginary == 0);
  }

  // The image as planes. They are its own buffer, if that will do.
  Planes Gather(const View& image, bool padded) {
    const Dims& size = padded ? padded_ : size_;
    const Shape shape = ShapeOf(size);
    if (size == size_ && image.type == type_ && !filter_.interpolate_nan &&
        IsDense(shape, image, RowMajor(shape.size()))) {
      return {image, size};
    }
    const Planes planes = Allocate(size);
    ExtendProblem extend{.from = {image},
                         .to = planes.view,
                         .stack = StackShape(),
                         .parts = filter_.image_parts(),
                         .size = size_,
                         .before = padded ? before_ : Dims{},
                         .padded = size,
                         .marks = filter_.interpolate_nan};
    if (!OutsideIsZero()) {
      extend.boundary = filter_.boundary;
      extend.fill = {filter_.cval, filter_.interpolate_nan
                                       ? filter_.cval
                                       : filter_.cval_imaginary};
    }
    build_.Add(std::move(extend));
    return planes;
  }

  // For the kernel's pass in the node's `input`, on planes with their padding.
  Problem PassSizes(size_t input, const Dims& size) {
    Dims taps = kOnes;
    for (int i = kDepth; i <= kWidth; ++i) {
      if (const auto index = KernelAxis(i)) {
        taps[i] = build_.input(input).shape[1 + *index];
      }
    }
    return SizesOf(type_, batch(), filter_.groups(), size, taps);
  }

  bool RunsAsLayer(size_t input, const Problem& sizes) const {
    return type_ == DataType::kFloat32 &&
           build_.node().inputs[input]->From<op::Constant>() != nullptr &&
           (IsLarge(sizes) || sizes.taps() > kMostOwnTaps ||
            filter_.method == op::ConvolveMethod::kFft);
  }

  // Its weights are those of the constant, which is its first node.
  void AddLayer(size_t input, Problem layer, const Planes& from,
                const Planes& to) {
    // "depthwise" is the form of a direct sum that suits one channel.
    const char* algorithm = filter_.method == op::ConvolveMethod::kFft ? "fft"
                            : filter_.method == op::ConvolveMethod::kDirect
                                ? "depthwise"
                                : "";
    layer.window_bound = filter_.method == op::ConvolveMethod::kAuto;
    build_.Add(Region{{build_.node().inputs[input]->producer, &build_.node()},
                      layer,
                      {from.view.buffer},
                      to.view.buffer,
                      algorithm});
  }

  // Runs the passes from the node's input `first` on.
  Planes Correlate(const View& image, size_t first) {
    std::vector<Problem> passes;
    bool layers_pad = OutsideIsZero() && !filter_.interpolate_nan;
    for (size_t i = 0; i < passes_; ++i) {
      passes.push_back(
          PassSizes(first + i, i == 0 ? padded_ : passes.back().output));
      layers_pad = layers_pad && RunsAsLayer(first + i, passes.back());
    }
    Planes planes = Gather(image, !layers_pad);
    Dims unpadded = layers_pad ? kOnes : Dims{};  // 1 for each such axis.
    for (size_t i = 0; i < passes_; ++i) {
      Problem& sizes = passes[i];
      const bool is_layer = RunsAsLayer(first + i, sizes);
      sizes.input = planes.size;
      // The first layer that runs along an axis pads it.
      for (int axis = kDepth; axis <= kWidth; ++axis) {
        if (unpadded[axis] == 0) continue;
        if (sizes.filter[axis] == 1) {
          sizes.output[axis] = size_[axis];
        } else {
          sizes.pad[axis] = before_[axis];
          unpadded[axis] = 0;
        }
      }
      const Planes sums = Allocate(sizes.output);
      if (is_layer) {
        AddLayer(first + i, sizes, planes, sums);
      } else {
        const LazyTensor& weights = build_.input(first + i);
        build_.Add(CorrelateProblem{
            {planes.view,
             build_.Dense(weights, RowMajor(weights.rank())).view()},
            sums.view,
            sizes,
            filter_.method});
      }
      planes = sums;
    }
    return planes;
  }

  Planes Combine(Form form, const Planes& a, const Planes& b) {
    const Planes result = Allocate(a.size);
    build_.Add(CombineProblem{
        {ViewOf(a), ViewOf(b)}, ViewOf(result), ShapeOf(a.size), form});
    return result;
  }

  Planes Deconvolve(const View& image) {
    const Planes frame = Gather(image, false);
    Planes estimate = Combine(Form::kOneHalf, frame, frame);
    for (int64_t round = 0; round < filter_.iterations; ++round) {
      const Planes ratio =
          Combine(Form::kRatio, Correlate(ViewOf(estimate), 1), frame);
      estimate = Combine(Form::kProduct, Correlate(ViewOf(ratio), 1 + passes_),
                         estimate);
    }
    return estimate;
  }

  // The sums, with the axes of the node's output.
  View ResultView(const Planes& sums) const {
    View view = ViewOf(sums);
    const Shape strides = std::exchange(view.strides, Shape(rank()));
    for (size_t i = 0; i < stack_.size(); ++i) {
      view.strides[stack_[i]] = strides[i];
    }
    for (int i = kDepth; i <= kWidth; ++i) {
      if (space_[i] >= 0) view.strides[space_[i]] = strides.end()[i - 3];
    }
    if (filter_.complex_result()) {
      view.strides.push_back(strides.end()[filter_.complex_kernel ? -5 : -4]);
    }
    return view;
  }

  LazyTensor Finish(const Planes& sums) {
    const TensorDesc& output = build_.output();
    const Order order = RowMajor(output.shape.size());
    const View view = ResultView(sums);
    const Form form = filter_.interpolate_nan ? Form::kQuotient
                      : filter_.complex_image && filter_.complex_kernel
                          ? Form::kSum
                          : Form::kCopy;
    if (form == Form::kCopy && !filter_.adds && output.type == type_ &&
        IsDense(output.shape, view, order)) {
      return {output.type, output.shape, {view}};
    }
    const size_t last = build_.node().inputs.size() - 1;
    const View other =
        filter_.adds ? build_.Settled(build_.input(last)).view() : view;
    LazyTensor y = build_.Allocate(output, order);
    build_.Add(CombineProblem{{view, other},
                              y.view(),
                              output.shape,
                              form,
                              Volume(sums.size),
                              filter_.adds,
                              filter_.whole});
    return y;
  }

  const op::Filter& filter_;
  NodeBuilder& build_;
  const DataType type_;  // To compute in.
  const size_t passes_;
  // These two have one rank, and no axis for the parts of complex numbers.
  const Shape image_;
  Shape result_;
  // The axes of those that the planes have, with -1 for none.
  std::vector<int> stack_;
  std::array<int, 3> space_ = {-1, -1, -1};
  // Along `space_`.
  Dims size_ = kOnes;
  Dims before_ = {};
  Dims padded_ = kOnes;
};

}  // namespace

LazyTensor Lower(const op::Filter& filter, NodeBuilder& build) {
  return FilterRegions(filter, build).Lower();
}

LazyTensor Lower(const op::CorrelatePlanes& /*correlate*/, NodeBuilder& build) {
  const LazyTensor x = build.Dense(build.input(0), RowMajor(5));
  const LazyTensor w = build.Dense(build.input(1), RowMajor(4));
  LazyTensor y = build.Allocate(build.output(), RowMajor(5));
  build.Add(CorrelateProblem{{x.view(), w.view()},
                             y.view(),
                             SizesOf(x.type, x.shape[0], x.shape[1],
                                     {x.shape[2], x.shape[3], x.shape[4]},
                                     {w.shape[1], w.shape[2], w.shape[3]})});
  return y;
}

}  // namespace convd
