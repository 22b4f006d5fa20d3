// Writer's operations. Each folds constants on the host, or else emits a node.
#include <algorithm>
#include <utility>

#include "common/infer.h"
#include "common/wire/descriptors.h"
#include "server/onnx/writer.h"

namespace convd::importer {
namespace {

bool AllKnown(const Scalars& scalars) {
  return std::ranges::all_of(scalars, &Scalar::known);
}

// Row-major, and 0 along the axes that are broadcast to reach `rank`.
Shape StridesOf(const Shape& shape, size_t rank) {
  Shape strides(rank);
  int64_t stride = 1;
  for (size_t axis = shape.size(); axis-- > 0;) {
    strides[--rank] = shape[axis] == 1 ? 0 : stride;
    stride *= shape[axis];
  }
  return strides;
}

int64_t OffsetOf(int64_t index, const Shape& shape, const Shape& strides) {
  int64_t offset = 0;
  for (size_t axis = shape.size(); axis-- > 0; index /= shape[axis]) {
    offset += index % shape[axis] * strides[axis];
  }
  return offset;
}

}  // namespace

Shape Writer::Known(const Scalars& scalars) {
  constexpr double kHuge = 0x1p40;
  if (!AllKnown(scalars)) {
    Fail(absl::UnimplementedError(
        "a parameter depends on an input's shape, but must be a constant"));
  }
  Shape numbers;
  for (const Scalar& x : scalars) {
    numbers.push_back(static_cast<int64_t>(
        x.number < kHuge ? std::max(x.number, -kHuge) : kHuge));
  }
  return numbers;
}

Value Writer::Zip(const std::vector<Value>& inputs, DataType type,
                  const std::function<Scalar(const Scalars&)>& element) {
  Shape shape;
  for (const Value& input : inputs) {
    if (!input.host) {
      return Fail(absl::UnimplementedError("its inputs must be constants"));
    }
    shape = Keep(Broadcast(shape, input.host->desc.shape));
  }
  if (!status_.ok()) return {};
  std::vector<Shape> strides;
  strides.reserve(inputs.size());
  for (const Value& input : inputs) {
    strides.push_back(StridesOf(input.host->desc.shape, shape.size()));
  }
  Scalars operands(inputs.size());
  return Make({type, shape}, [&](int64_t index) {
    for (size_t i = 0; i < inputs.size(); ++i) {
      const Host& host = *inputs[i].host;
      operands[i] = host.At(host.desc.shape == shape
                                ? index
                                : OffsetOf(index, shape, strides[i]));
    }
    return element(operands);
  });
}

Value Writer::Strided(const Value& x, const Shape& shape, int64_t offset,
                      const Shape& strides) {
  return Make({x.type, shape}, [&](int64_t index) {
    return x.host->At(offset + OffsetOf(index, shape, strides));
  });
}

Value Writer::Activate(const Value& x, v1::ActivationKind kind,
                       const std::vector<float>& parameters) {
  if (IsInteger(x.type)) {
    return Fail(absl::UnimplementedError(absl::StrCat(
        "its input is ", convd::Name(x.type), ", but must be a float")));
  }
  v1::Node node;
  v1::Activation& activation = *node.mutable_op()->mutable_activation();
  activation.set_kind(kind);
  if (!parameters.empty()) activation.set_alpha(parameters[0]);
  if (parameters.size() > 1) activation.set_beta(parameters[1]);
  return Emit(std::move(node), x);
}

Value Writer::Reduce(const Value& x, v1::ReductionKind kind, const Shape& axes,
                     bool keep_axes, bool last_index) {
  v1::Node node;
  v1::Reduction& reduction = *node.mutable_op()->mutable_reduction();
  reduction.set_kind(kind);
  reduction.mutable_axes()->Assign(axes.begin(), axes.end());
  reduction.set_keep_axes(keep_axes);
  reduction.set_last_index(last_index);
  const int dropped = axes.empty() ? x.rank : static_cast<int>(axes.size());
  return Emit(std::move(node), {x},
              kind >= v1::REDUCTION_KIND_ARGMAX ? DataType::kInt64 : x.type,
              keep_axes ? x.rank : x.rank - dropped);
}

Value Writer::Unary(v1::ElementwiseKind kind, const Value& x) {
  const bool floor = kind == v1::ELEMENTWISE_KIND_FLOOR;
  if (x.host && (floor || kind == v1::ELEMENTWISE_KIND_CEIL)) {
    return Zip({x}, x.type, [&](const Scalars& in) {
      return Compute(floor ? SizeOperation::kFloor : SizeOperation::kCeil,
                     in[0]);
    });
  }
  v1::Node node;
  node.mutable_op()->mutable_elementwise()->set_kind(kind);
  return Emit(std::move(node), x);
}

Value Writer::Binary(v1::ElementwiseKind kind, Value a, Value b) {
  if (a.host && b.host && kind <= v1::ELEMENTWISE_KIND_MAXIMUM) {
    // The two enums start alike.
    const auto operation = static_cast<SizeOperation>(kind - 1);
    const bool exact = IsInteger(a.type) && operation != SizeOperation::kDivide;
    return Zip({a, b}, a.type, [&](const Scalars& in) {
      const Scalar result = Compute(operation, in[0], in[1]);
      return exact ? result : AsType(result, a.type);
    });
  }
  if (kind == v1::ELEMENTWISE_KIND_POWER && IsInteger(b.type)) {
    b = Cast(b, DataType::kFloat32);
  }
  const DataType type = a.host ? b.type : a.type;
  if ((IsInteger(a.type) || IsInteger(b.type)) &&
      (kind != v1::ELEMENTWISE_KIND_ADD || type != DataType::kInt32)) {
    return Fail(absl::UnimplementedError(
        "it computes on integer tensors, which can only be moved and cast"));
  }
  v1::Node node;
  node.mutable_op()->mutable_elementwise()->set_kind(kind);
  return Emit(std::move(node), {a, b}, type, std::max(a.rank, b.rank));
}

Value Writer::Cast(const Value& x, DataType type) {
  if (x.type == type) return x;
  if (x.host) {
    return Zip({x}, type,
               [&](const Scalars& in) { return AsType(in[0], type); });
  }
  if (type == DataType::kFloat64) {
    return Fail(absl::UnimplementedError("no device computes in float64"));
  }
  v1::Node node;
  v1::Cast& cast = *node.mutable_op()->mutable_cast();
  cast.set_dtype(ToProto(type));
  cast.set_wrap(IsInteger(x.type) && IsInteger(type));
  return Emit(std::move(node), {x}, type, x.rank);
}

Value Writer::Reshape(const Value& x, const Scalars& shape) {
  if (x.host && AllKnown(shape)) {
    return Make(
        {x.type, Keep(ResolveReshape(x.host->desc.shape, Known(shape)))},
        [&](int64_t index) { return x.host->At(index); });
  }
  v1::Node node;
  v1::Reshape& reshape = *node.mutable_op()->mutable_reshape();
  for (const Scalar& size : shape) SetSize(size, *reshape.add_shape());
  return Emit(std::move(node), {x}, x.type, static_cast<int>(shape.size()));
}

Value Writer::Along(const Value& x, int axis, int rank) {
  if (x.rank == 0 || axis + x.rank >= rank) return x;
  Scalars shape = ShapeOf(x);
  shape.resize(rank - axis, 1);
  return Reshape(x, shape);
}

Value Writer::Transpose(const Value& x, const Shape& axes) {
  const std::vector<int> order = Keep(ResolveAxes(axes, x.rank));
  if (std::ssize(order) != x.rank) {
    return Refuse("the order ", ToString(axes), " does not fit a tensor of ",
                  x.rank, " axes");
  }
  if (!x.host) {
    v1::Node node;
    node.mutable_op()->mutable_transpose()->mutable_axes()->Assign(
        order.begin(), order.end());
    return Emit(std::move(node), x);
  }
  const Shape dense = StridesOf(x.host->desc.shape, x.rank);
  Shape shape;
  Shape strides;
  for (const int axis : order) {
    shape.push_back(x.host->desc.shape[axis]);
    strides.push_back(dense[axis]);
  }
  return Strided(x, shape, 0, strides);
}

Value Writer::EmitSlice(const Value& x, int axis, const Scalar& start,
                        const Scalar& end, int64_t step,
                        const Scalar* split_total) {
  v1::Node node;
  v1::Slice& slice = *node.mutable_op()->mutable_slice();
  slice.add_axes(axis);
  SetSize(start, *slice.add_starts());
  SetSize(end, *slice.add_ends());
  slice.add_steps(step);
  if (split_total != nullptr) SetSize(*split_total, *slice.add_split_totals());
  return Emit(std::move(node), x);
}

Value Writer::Slice(const Value& x, int axis, const Scalar& start,
                    const Scalar& end, int64_t step) {
  if (step == 0) Refuse("a step is 0");
  if (!status_.ok()) return {};
  if (!x.host || !start.known() || !end.known()) {
    return EmitSlice(x, axis, start, end, step, nullptr);
  }
  Shape shape = x.host->desc.shape;
  Shape strides = StridesOf(shape, x.rank);
  const Shape ends = Known({start, end});
  const SliceRange range = ResolveSlice(ends[0], ends[1], step, shape[axis]);
  const int64_t offset = range.first * strides[axis];
  shape[axis] = range.count;
  strides[axis] *= range.step;
  return Strided(x, shape, offset, strides);
}

std::vector<Value> Writer::Split(const Value& x, int axis,
                                 const Scalars& sizes) {
  Scalars bounds = {0};
  for (const Scalar& size : sizes) {
    if (size.number < 0) Refuse("a part has the size ", size.number);
    bounds.push_back(bounds.back() + size);
  }
  const Scalar& total = bounds.back();
  const bool folds = x.host && total.known();
  if (folds && !SizeOf(x, axis).Is(total.number)) {
    Refuse("the parts of the split add up to ", total.number, ", but axis ",
           axis, " has ", SizeOf(x, axis).number, " cells");
  }
  std::vector<Value> parts;
  parts.reserve(sizes.size());
  for (size_t i = 0; i < sizes.size(); ++i) {
    parts.push_back(
        folds ? Slice(x, axis, bounds[i], bounds[i + 1])
              : EmitSlice(x, axis, bounds[i], bounds[i + 1], 1, &total));
  }
  return parts;
}

Value Writer::Concat(std::vector<Value> inputs, int64_t axis) {
  if (inputs.empty()) return Refuse("there is nothing to join");
  const Value first = inputs[0];
  std::erase_if(inputs, [](const Value& x) {
    return x.host && x.host->desc.elements() == 0;
  });
  if (inputs.size() <= 1) return inputs.empty() ? first : inputs[0];
  const Value& x = inputs[0];
  const int along = Axis(axis, x.rank);
  if (!status_.ok()) return {};
  if (std::ranges::any_of(inputs, [](const Value& in) { return !in.host; })) {
    v1::Node node;
    node.mutable_op()->mutable_concat()->set_axis(along);
    return Emit(std::move(node), inputs, x.type, x.rank);
  }
  Shape shape = x.host->desc.shape;
  const int64_t inner =
      TensorDesc{.shape = {shape.begin() + along + 1, shape.end()}}.elements();
  shape[along] = 0;
  Shape starts;  // Of each input, in one run of the output.
  for (const Value& input : inputs) {
    Shape other = input.host->desc.shape;
    const int64_t size =
        input.rank == x.rank ? std::exchange(other[along], shape[along]) : 0;
    if (other != shape) return Refuse("its inputs differ on another axis");
    starts.push_back(shape[along] * inner);
    shape[along] += size;
  }
  const int64_t run = shape[along] * inner;
  return Make({x.type, shape}, [&](int64_t index) {
    const auto start = std::ranges::upper_bound(starts, index % run) - 1;
    const Host& host = *inputs[start - starts.begin()].host;
    return host.At(index / run * host.desc.shape[along] * inner + index % run -
                   *start);
  });
}

Value Writer::Expand(const Value& x, const Scalars& shape) {
  const int rank = std::max(x.rank, static_cast<int>(shape.size()));
  if (x.host && AllKnown(shape)) {
    return Strided(x, Keep(Broadcast(x.host->desc.shape, Known(shape))), 0,
                   StridesOf(x.host->desc.shape, rank));
  }
  v1::Node node;
  v1::Expand& expand = *node.mutable_op()->mutable_expand();
  for (const Scalar& size : shape) SetSize(size, *expand.add_shape());
  return Emit(std::move(node), {x}, x.type, rank);
}

Value Writer::Range(DataType type, const Scalar& start, const Scalar& step,
                    const Scalar& count) {
  if (type == DataType::kFloat64) type = DataType::kFloat32;
  v1::Node node;
  v1::Range& range = *node.mutable_op()->mutable_range();
  range.set_dtype(ToProto(type));
  SetSize(start, *range.mutable_start());
  SetSize(step, *range.mutable_step());
  SetSize(count, *range.mutable_count());
  return Emit(std::move(node), {}, type, 1);
}

}  // namespace convd::importer
