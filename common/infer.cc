#include "common/infer.h"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "common/invalid.h"
#include "common/problem.h"
#include "common/status_macros.h"

namespace convd {
namespace {

// Past any size, yet sums of a few cannot overflow.
constexpr double kHuge = 0x1p40;
// Kernels find an index as a float32, and add coordinates in 32 bits.
constexpr int64_t kMaxIndexedAxis = int64_t{1} << 24;
constexpr int64_t kMaxExtent = int64_t{1} << 30;

int64_t At(const Shape& list, size_t index, int64_t otherwise) {
  return list.empty() ? otherwise : list[index];
}

std::vector<int> AxesFrom(int first, int count) {
  std::vector<int> axes(count);
  std::iota(axes.begin(), axes.end(), first);
  return axes;
}

AxisMap ResizeMap(const op::Resize& resize, size_t index, double input,
                  double size, double scale) {
  const double length = resize.scales.empty() ? size : scale * input;
  AxisMap map{.slope = 1 / scale, .offset = 0.5 / scale - 0.5, .scale = scale};
  switch (resize.coordinates) {
    case op::Coordinates::kHalfPixel:
      break;
    case op::Coordinates::kHalfPixelSymmetric:
      map.offset += input / 2 * (1 - size / length);
      break;
    case op::Coordinates::kPytorchHalfPixel:
      if (size == 1) map.offset = 0;
      break;
    case op::Coordinates::kAsymmetric:
      map.offset = 0;
      break;
    case op::Coordinates::kAlignCorners:
      // By the rounded size, as in PyTorch and ONNX Runtime.
      map.slope = size == input ? 1 : (input - 1) / std::max(size - 1, 1.0);
      map.offset = 0;
      break;
    case op::Coordinates::kCropAndResize: {
      const double start = resize.region[index];
      const double span = resize.region[resize.axes.size() + index] - start;
      map.slope = size == 1 ? 0 : span * (input - 1) / (size - 1);
      map.offset = (start + (size == 1 ? span / 2 : 0)) * (input - 1);
    }
  }
  return map;
}

// Each call turns `out_`, which starts as the first input, into the output.
class Inference {
 public:
  Inference(const Node& node, std::span<const Value> values, Value& out)
      : node_(node), values_(values), out_(out), shape_(out.desc.shape) {}

  absl::Status operator()(const Layer& layer) {
    ASSIGN_OR_RETURN(Resolved resolved, Resolve(layer, out_.desc));
    out_.desc = std::move(resolved.output);
    if (node_.inputs.size() == 1) return absl::OkStatus();
    RETURN_IF_ERROR(MeetAsFloats());
    ASSIGN_OR_RETURN(shape_, Broadcast(shape_, Input(1).shape));
    return absl::OkStatus();
  }

  absl::Status operator()(const op::Literal& literal) {
    out_.desc = literal.desc;
    return absl::OkStatus();
  }

  absl::Status operator()(const Activation& /*activation*/) {
    return NeedFloat(out_.desc.type);
  }

  absl::Status operator()(const op::Elementwise& map) {
    if (node_.inputs.size() == 1) return NeedFloat(out_.desc.type);
    const bool integers = map.kind == op::Elementwise::Kind::kAdd &&
                          Input(0).type == DataType::kInt32 &&
                          Input(1).type == DataType::kInt32;
    if (!integers) RETURN_IF_ERROR(MeetAsFloats());
    Shape second = Input(1).shape;
    if (map.axis) {
      RETURN_IF_ERROR(SetAxes({*map.axis}));
      if (out_.axes[0] + second.size() > shape_.size()) {
        return Invalid("the shape ", ToString(second), " does not fit in ",
                       ToString(shape_), " from axis ", *map.axis);
      }
      second.resize(shape_.size() - out_.axes[0], 1);
    }
    ASSIGN_OR_RETURN(shape_, Broadcast(shape_, second));
    return absl::OkStatus();
  }

  absl::Status operator()(const op::Pool& pool) {
    if (pool.kind != op::Pool::Kind::kMax || !IsQuantized(out_.desc.type)) {
      RETURN_IF_ERROR(NeedFloat(out_.desc.type));
    }
    const int spatial = rank() - 2;
    if (pool.window.empty() ? spatial < 1
                            : spatial != std::ssize(pool.window)) {
      return Invalid("input.shape is ", ToString(shape_), ", but the window ",
                     ToString(pool.window),
                     " needs a batch axis, a channel axis and its own");
    }
    out_.axes = AxesFrom(pool.layout == Layout::kNchw ? 2 : 1, spatial);
    out_.maps.resize(rank());
    for (int index = 0; index < spatial; ++index) {
      if (pool.window.empty()) {
        shape_[out_.axes[index]] = 1;
      } else {
        RETURN_IF_ERROR(PoolAxis(pool, index));
      }
    }
    return absl::OkStatus();
  }

  absl::Status operator()(const op::Normalization& norm) {
    RETURN_IF_ERROR(SetAxes({norm.last_axis}));
    const int last = out_.axes[0];
    RETURN_IF_ERROR(SetAxes({norm.first_axis}));
    if (out_.axes[0] > last) {
      return Invalid("first_axis is ", norm.first_axis, ", which in ",
                     ToString(shape_), " lies past last_axis ", norm.last_axis);
    }
    out_.axes = AxesFrom(out_.axes[0], last - out_.axes[0] + 1);
    return NeedFloat(out_.desc.type);
  }

  absl::Status operator()(const op::LocalResponseNorm& norm) {
    RETURN_IF_ERROR(SetAxes({norm.layout == Layout::kNchw ? 1 : -1}));
    return NeedFloat(out_.desc.type);
  }

  absl::Status operator()(const op::Reduction& reduction) {
    RETURN_IF_ERROR(NeedFloat(out_.desc.type));
    RETURN_IF_ERROR(SetAxes(reduction.axes));
    if (out_.axes.empty()) out_.axes = AxesFrom(0, rank());
    if (reduction.finds_index()) {
      out_.desc.type = DataType::kInt64;
      RETURN_IF_ERROR(
          AtMost("the axis searched", shape_[out_.axes[0]], kMaxIndexedAxis));
    }
    for (const int axis : out_.axes) shape_[axis] = reduction.keep_axes ? 1 : 0;
    std::erase(shape_, 0);
    return absl::OkStatus();
  }

  absl::Status operator()(const op::MatMul& /*product*/) {
    RETURN_IF_ERROR(MeetAsFloats());
    const Shape& a = Input(0).shape;
    const Shape& b = Input(1).shape;
    if (a.empty() || b.empty() ||
        a.back() != b[b.size() == 1 ? 0 : b.size() - 2]) {
      return Invalid("the shapes ", ToString(a), " and ", ToString(b),
                     " have no matrix product");
    }
    const auto stack = [](const Shape& shape) {
      return Shape(shape.begin(), shape.end() - (shape.size() == 1 ? 1 : 2));
    };
    ASSIGN_OR_RETURN(shape_, Broadcast(stack(a), stack(b)));
    if (a.size() > 1) shape_.push_back(a[a.size() - 2]);
    if (b.size() > 1) shape_.push_back(b.back());
    return absl::OkStatus();
  }

  absl::Status operator()(const op::Concat& concat) {
    RETURN_IF_ERROR(SetAxes({concat.axis}));
    const int axis = out_.axes[0];
    for (size_t index = 1; index < node_.inputs.size(); ++index) {
      Shape other = Input(index).shape;
      int64_t size = 0;
      if (other.size() == shape_.size()) {
        size = std::exchange(other[axis], shape_[axis]);
      }
      if (other != shape_) {
        return Invalid("the shapes ", ToString(Input(0).shape), " and ",
                       ToString(Input(index).shape),
                       " may differ only on axis ", axis);
      }
      shape_[axis] += size;
    }
    const bool alike = std::ranges::all_of(node_.inputs, [&](int input) {
      return values_[input].desc.type == out_.desc.type;
    });
    return alike ? absl::OkStatus() : MeetAsFloats();
  }

  absl::Status operator()(const op::Slice& slice) {
    RETURN_IF_ERROR(SetAxes(slice.axes));
    ASSIGN_OR_RETURN(const Shape starts, Integers(slice.starts));
    ASSIGN_OR_RETURN(const Shape ends, Integers(slice.ends));
    ASSIGN_OR_RETURN(const Shape totals, Integers(slice.split_totals));
    out_.maps.resize(rank());
    for (size_t index = 0; index < starts.size(); ++index) {
      const int axis = out_.axes[index];
      if (At(totals, index, shape_[axis]) != shape_[axis]) {
        return Invalid("the parts of the split add up to ", totals[index],
                       ", but axis ", axis, " has ", shape_[axis], " cells");
      }
      const SliceRange range = ResolveSlice(starts[index], ends[index],
                                            slice.steps[index], shape_[axis]);
      shape_[axis] = range.count;
      out_.maps[axis] = {static_cast<double>(range.step),
                         static_cast<double>(range.first)};
    }
    return absl::OkStatus();
  }

  absl::Status operator()(const op::Pad& pad) {
    RETURN_IF_ERROR(NeedNarrow());
    RETURN_IF_ERROR(SetAxes(pad.axes));
    ASSIGN_OR_RETURN(const Shape before, Integers(pad.before));
    ASSIGN_OR_RETURN(const Shape after, Integers(pad.after));
    out_.maps.resize(rank());
    for (size_t index = 0; index < before.size(); ++index) {
      const int axis = out_.axes[index];
      RETURN_IF_ERROR(AtMost(
          "the padded axis",
          shape_[axis] + std::abs(before[index]) + std::abs(after[index]),
          kMaxExtent));
      shape_[axis] += before[index] + after[index];
      out_.maps[axis].offset = static_cast<double>(-before[index]);
    }
    return absl::OkStatus();
  }

  absl::Status operator()(const op::Resize& resize) {
    RETURN_IF_ERROR(resize.interpolation == op::Interpolation::kNearest
                        ? NeedNarrow()
                        : NeedFloat(out_.desc.type));
    RETURN_IF_ERROR(SetAxes(resize.axes));
    out_.maps.resize(rank());
    const bool scaled = !resize.scales.empty();
    for (size_t index = 0; index < out_.axes.size(); ++index) {
      const int axis = out_.axes[index];
      const auto input = static_cast<double>(shape_[axis]);
      ASSIGN_OR_RETURN(const double given,
                       Number((scaled ? resize.scales : resize.sizes)[index]));
      // In float32, as the scale is, so that 10 times 0.7 is 7.
      double size = static_cast<float>(given * input);
      if (!resize.sizes.empty()) {
        ASSIGN_OR_RETURN(size, Number(resize.sizes[index]));
      }
      size = std::floor(size);
      if (size < 1 || size > kMaxIndexedAxis) {
        return Invalid("axis ", axis, " of ", ToString(Input(0).shape),
                       " would be resized to ", size, ", but must have 1 to ",
                       kMaxIndexedAxis, " cells");
      }
      const AxisMap& map = out_.maps[axis] =
          ResizeMap(resize, index, input, size, scaled ? given : size / input);
      const double far = std::abs(map.slope * size) + std::abs(map.offset);
      if (std::isnan(far) || far >= kMaxExtent || map.scale * kMaxExtent <= 1) {
        return Invalid("the region to resize lies too far outside the input");
      }
      shape_[axis] = static_cast<int64_t>(size);
    }
    return absl::OkStatus();
  }

  absl::Status operator()(const op::DepthToSpace& shuffle) {
    const bool first = shuffle.layout == Layout::kNchw;
    const int64_t cells = shuffle.block * shuffle.block;
    if (rank() != 4 || shape_[first ? 1 : 3] % cells != 0) {
      return Invalid("input.shape is ", ToString(shape_), ", but block ",
                     shuffle.block, " needs 4 axes and a multiple of ", cells,
                     " channels");
    }
    shape_[first ? 1 : 3] /= cells;
    shape_[2] *= shuffle.block;
    shape_[first ? 3 : 1] *= shuffle.block;
    return absl::OkStatus();
  }

  absl::Status operator()(const op::Reshape& reshape) {
    ASSIGN_OR_RETURN(Shape wanted, Integers(reshape.shape));
    ASSIGN_OR_RETURN(shape_, ResolveReshape(shape_, std::move(wanted)));
    return absl::OkStatus();
  }

  absl::Status operator()(const op::Expand& expand) {
    ASSIGN_OR_RETURN(const Shape wanted, Integers(expand.shape));
    ASSIGN_OR_RETURN(shape_, Broadcast(shape_, wanted));
    return absl::OkStatus();
  }

  absl::Status operator()(const op::Range& range) {
    out_.desc.type = range.type;
    ASSIGN_OR_RETURN(shape_, Integers({range.count}));
    AxisMap& map = out_.maps.emplace_back();
    ASSIGN_OR_RETURN(map.offset, Number(range.start));
    ASSIGN_OR_RETURN(map.slope, Number(range.step));
    return AtMost("the range", shape_[0], kMaxIndexedAxis);
  }

  absl::Status operator()(const op::Transpose& transpose) {
    if (std::ssize(transpose.axes) != rank()) {
      return Invalid("axes is ", ToString(transpose.axes),
                     ", but input.shape is ", ToString(shape_));
    }
    RETURN_IF_ERROR(SetAxes(transpose.axes));
    for (int axis = 0; axis < rank(); ++axis) {
      shape_[axis] = Input(0).shape[out_.axes[axis]];
    }
    return absl::OkStatus();
  }

  absl::Status operator()(const op::Cast& cast) {
    if (std::exchange(out_.desc.type, cast.type) == DataType::kFloat64) {
      return Invalid("input.dtype is float64, which no device takes");
    }
    return absl::OkStatus();
  }

 private:
  int rank() const { return static_cast<int>(shape_.size()); }
  const TensorDesc& Input(size_t index) const {
    return values_[node_.inputs[index]].desc;
  }

  static absl::Status AtMost(std::string_view what, int64_t size,
                             int64_t limit) {
    if (size <= limit) return absl::OkStatus();
    return absl::ResourceExhaustedError(absl::StrCat(
        what, " has ", size, " cells, which passes the limit of ", limit));
  }

  absl::Status NeedFloat(DataType type) const {
    if (IsFloat(type)) return absl::OkStatus();
    return Invalid("input.dtype is ", Name(type), ", but ",
                   Name(node_.operation), " takes float32 or float16");
  }

  absl::Status NeedNarrow() const {
    if (SizeOf(out_.desc.type) <= 4) return absl::OkStatus();
    return Invalid("input.dtype is ", Name(out_.desc.type), ", but ",
                   Name(node_.operation), " takes no 64-bit type");
  }

  absl::Status MeetAsFloats() {
    out_.desc.type = DataType::kFloat16;
    for (const int input : node_.inputs) {
      const Value& value = values_[input];
      RETURN_IF_ERROR(NeedFloat(value.desc.type));
      if (value.desc.type == DataType::kFloat32 &&
          value.constant == out_.constant) {
        out_.desc.type = DataType::kFloat32;
      }
    }
    return absl::OkStatus();
  }

  absl::Status SetAxes(const Shape& axes) {
    ASSIGN_OR_RETURN(out_.axes, ResolveAxes(axes, shape_.size()));
    return absl::OkStatus();
  }

  absl::StatusOr<double> Number(const Size& size) const {
    std::vector<double> stack;
    for (const SizeTerm& term : size) {
      if (const auto* number = std::get_if<double>(&term)) {
        stack.push_back(*number);
      } else if (const auto* dimension = std::get_if<Dimension>(&term)) {
        const Shape& shape =
            values_[node_.shape_inputs[dimension->input]].desc.shape;
        ASSIGN_OR_RETURN(const auto axes,
                         ResolveAxes({dimension->axis}, shape.size()));
        stack.push_back(static_cast<double>(shape[axes[0]]));
      } else {
        const auto operation = std::get<SizeOperation>(term);
        const double b = stack.back();
        if (!IsUnary(operation)) stack.pop_back();
        stack.back() = Compute(operation, stack.back(), b);
      }
    }
    if (std::isnan(stack[0])) return Invalid("a size is not a number");
    return std::clamp(stack[0], -kHuge, kHuge);
  }

  absl::StatusOr<Shape> Integers(const std::vector<Size>& sizes) const {
    Shape integers;
    for (const Size& size : sizes) {
      ASSIGN_OR_RETURN(const double number, Number(size));
      if (number != std::floor(number)) {
        return Invalid("a size is ", number, ", but must be a whole number");
      }
      integers.push_back(static_cast<int64_t>(number));
    }
    return integers;
  }

  absl::Status PoolAxis(const op::Pool& pool, int index) {
    const int axis = out_.axes[index];
    const int64_t input = shape_[axis];
    const int64_t step = At(pool.strides, index, 1);
    const int64_t window =
        (pool.window[index] - 1) * At(pool.dilations, index, 1) + 1;
    int64_t before = At(pool.pads_before, index, 0);
    int64_t both = before + At(pool.pads_after, index, 0);
    const bool same = pool.padding_mode != PaddingMode::kExplicit;
    if (same) {
      both = std::max<int64_t>((input - 1) / step * step + window - input, 0);
      before = (both + (pool.padding_mode == PaddingMode::kSame ? 0 : 1)) / 2;
    }
    const bool ceil = pool.rounding == Rounding::kCeil && !same;
    const int64_t room = input + both - window + (ceil ? step - 1 : 0);
    if (room < 0) {
      return Invalid("the window spans ", window, " cells of axis ", axis,
                     ", but the padded input has ", input + both);
    }
    shape_[axis] = room / step + 1;
    if (ceil && room / step * step >= input + before) --shape_[axis];
    out_.maps[axis] = {.slope = static_cast<double>(step),
                       .offset = static_cast<double>(-before),
                       .padded_end = input + both - before};
    return AtMost("the padded axis", input + both, kMaxExtent);
  }

  const Node& node_;
  std::span<const Value> values_;
  Value& out_;
  Shape& shape_;
};

}  // namespace

absl::StatusOr<Value> InferNode(const Node& node,
                                std::span<const Value> values) {
  Value out{.constant = std::ranges::all_of(node.inputs, [&](int input) {
              return values[input].constant;
            })};
  if (!node.inputs.empty()) out.desc = values[node.inputs[0]].desc;
  RETURN_IF_ERROR(std::visit(Inference(node, values, out), node.operation));
  if (out.desc.type == DataType::kFloat64) {
    return Invalid("output.dtype is float64, which no device takes");
  }
  RETURN_IF_ERROR(ValidateTensor(out.desc, "output"));
  return out;
}

}  // namespace convd
