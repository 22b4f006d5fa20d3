#include "server/onnx/writer.h"

#include <algorithm>
#include <set>
#include <utility>

#include "common/infer.h"
#include "common/wire/descriptors.h"

namespace convd::importer {
namespace {

constexpr std::string_view kTooMuchFolding =
    "computing the model's constants would take too much memory";

bool IsInteger(DataType type) {
  return Name(type).find("int") != std::string::npos;
}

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

// Rounds a formula as the type would. Host::Set does so for a number.
Scalar AsType(const Scalar& x, DataType type) {
  if (x.known() || type == DataType::kFloat64) return x;
  return Compute(
      IsInteger(type) ? SizeOperation::kTruncate : SizeOperation::kToFloat32,
      x);
}

}  // namespace

Value OnHost(Host host) {
  return {host.desc.type, static_cast<int>(host.desc.shape.size()), -1,
          std::make_shared<const Host>(std::move(host))};
}

Value Writer::Fail(const absl::Status& status) {
  status_.Update(status);
  return {};
}

bool Writer::Spend(int64_t& left, int64_t amount, std::string_view message) {
  left -= amount;
  if (left < 0) Fail(absl::ResourceExhaustedError(message));
  return status_.ok();
}

Value Writer::AddInput(const std::string& name, DataType type, int rank) {
  graph_.add_inputs(name);
  entries_.emplace_back().node.set_output(name);
  named_ = entries_.size();
  return {type, rank, static_cast<int>(named_) - 1};
}

void Writer::Name(const Value& value, const std::string& name) {
  for (; named_ < entries_.size(); ++named_) entries_[named_].base = name;
  if (value.id >= 0 && entries_[value.id].node.output().empty()) {
    entries_[value.id].node.set_output(name);
  }
}

void Writer::AddOutput(const Value& value, const std::string& name) {
  if (value.id < 0 || entries_[value.id].node.output() != name) {
    const DataType type =
        value.type == DataType::kFloat64 ? DataType::kFloat32 : value.type;
    v1::Node copy;
    copy.mutable_op()->mutable_cast()->set_dtype(ToProto(type));
    Name(Emit(std::move(copy), value), name);
  }
  graph_.add_outputs(name);
}

v1::Graph Writer::Finish() && {
  std::set<std::string> taken;
  for (const Entry& entry : entries_) taken.insert(entry.node.output());
  for (int id = graph_.inputs_size(); id < std::ssize(entries_); ++id) {
    auto& [node, inputs, shape_inputs, base] = entries_[id];
    if (node.output().empty()) {
      std::string name = absl::StrCat(base, "#", id);
      while (!taken.insert(name).second) name += '_';
      node.set_output(name);
    }
    for (const int input : inputs)
      node.add_inputs(entries_[input].node.output());
    for (const int input : shape_inputs) {
      node.add_shape_inputs(entries_[input].node.output());
    }
    *graph_.add_nodes() = node;
  }
  return std::move(graph_);
}

Value Writer::Make(const TensorDesc& desc,
                   const std::function<Scalar(int64_t index)>& element) {
  TensorDesc filled = desc;
  std::ranges::replace(filled.shape, 0, 1);
  Fail(ValidateTensor(filled, "a constant"));
  if (!status_.ok() ||
      !Spend(left_.folded_bytes, desc.bytes(), kTooMuchFolding)) {
    return {};
  }
  Host host{MemoryReservation(meter_), desc};
  Fail(host.memory.Add(desc.bytes() + int64_t{sizeof(Host)}));
  if (!status_.ok()) return {};
  host.data.resize(desc.bytes());
  for (int64_t index = 0, end = desc.elements(); index < end; ++index) {
    Scalar value = element(index);
    if (!value.known()) {
      const int64_t bytes =
          (std::ssize(value.terms) + 8) * int64_t{sizeof(SizeTerm)};
      Fail(host.memory.Add(bytes));
      if (!Spend(left_.folded_bytes, bytes, kTooMuchFolding)) return {};
    }
    host.Set(index, std::move(value));
  }
  return OnHost(std::move(host));
}

Value Writer::Number(double number) {
  return Make({}, [&](int64_t) { return number; });
}

Scalar Writer::SizeOf(const Value& x, int axis) {
  if (axis < 0 || axis >= x.rank) {
    Refuse("a tensor of ", x.rank, " axes has no axis ", axis);
  }
  if (!status_.ok()) return 1;
  if (x.host) return static_cast<double>(x.host->desc.shape[axis]);
  return Scalar(Size{Dimension{x.id, axis}});
}

Scalars Writer::ShapeOf(const Value& x) {
  Scalars shape;
  for (int axis = 0; axis < x.rank; ++axis) shape.push_back(SizeOf(x, axis));
  return shape;
}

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

int Writer::Axis(int64_t axis, int rank) {
  const std::vector<int> axes = Keep(ResolveAxes({axis}, rank));
  return axes.empty() ? 0 : axes[0];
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

int Writer::OnDevice(const Value& value) {
  if (!value.host) return value.id;
  if (const auto known = uploaded_.find(value.host); known != uploaded_.end()) {
    return known->second;
  }
  const Host& host = *value.host;
  v1::Node node;
  if (host.formulas.empty()) {
    SetTensor(value, *node.mutable_op()->mutable_constant());
    return uploaded_[value.host] = Emit(node, {}, value.type, value.rank).id;
  }
  std::vector<Value> elements;
  for (int64_t i = 0; i < host.desc.elements() && status_.ok(); ++i) {
    elements.push_back(Range(value.type, host.At(i), 0, 1));
  }
  return uploaded_[value.host] =
             Reshape(Concat(std::move(elements), 0), ShapeOf(value)).id;
}

Value Writer::Emit(v1::Node node, const std::vector<Value>& inputs,
                   DataType type, int rank) {
  Entry entry{std::move(node), {}, std::exchange(measured_, {})};
  for (const Value& input : inputs) entry.inputs.push_back(OnDevice(input));
  if (rank < 0 || rank > kMaxRank) {
    Refuse("its output would have ", rank, " axes, but 0 to ", kMaxRank,
           " are allowed");
  }
  if (!Spend(left_.nodes, 1, "the graph would pass --max-graph-nodes")) {
    return {};
  }
  entries_.push_back(std::move(entry));
  return {type, rank, static_cast<int>(entries_.size()) - 1};
}

void Writer::SetSize(const Scalar& scalar, v1::Size& size) {
  // A term may hold a dimension, and Finish copies each node.
  constexpr int64_t kTermBytes =
      2 * (sizeof(v1::SizeTerm) + sizeof(v1::Dimension));
  Fail(graph_memory_.Add((std::ssize(scalar.terms) + 1) * kTermBytes));
  if (!status_.ok()) return;
  size.set_value(scalar.number);
  for (const SizeTerm& term : scalar.terms) {
    v1::SizeTerm& proto = *size.add_terms();
    if (const auto* number = std::get_if<double>(&term)) {
      proto.set_number(*number);
    } else if (const auto* dimension = std::get_if<Dimension>(&term)) {
      const auto place = static_cast<size_t>(
          std::ranges::find(measured_, dimension->input) - measured_.begin());
      if (place == measured_.size()) measured_.push_back(dimension->input);
      proto.mutable_dimension()->set_input(static_cast<int>(place));
      proto.mutable_dimension()->set_axis(dimension->axis);
    } else {
      proto.set_operation(static_cast<v1::SizeOperation>(
          static_cast<int>(std::get<SizeOperation>(term)) + 1));
    }
  }
}

void Writer::SetTensor(const Value& constant, v1::Tensor& tensor) {
  if (!constant.host || !constant.host->formulas.empty()) {
    Fail(absl::UnimplementedError(
        "its weights and their parameters must be initializers or constants"));
    return;
  }
  const Value narrow = constant.type == DataType::kFloat64
                           ? Cast(constant, DataType::kFloat32)
                           : constant;
  if (!status_.ok() ||
      !Spend(left_.constant_bytes, narrow.host->desc.bytes(),
             "the model's constants would pass --max-model-bytes")) {
    return;
  }
  tensor = ToProto(narrow.host->desc);
  tensor.set_data(
      absl::MakeCordFromExternal(narrow.host->data, [keep = narrow.host] {}));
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
  node.mutable_op()->mutable_cast()->set_dtype(ToProto(type));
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

Value Writer::Slice(const Value& x, int axis, const Scalar& start,
                    const Scalar& end, int64_t step) {
  if (step == 0) Refuse("a step is 0");
  if (!status_.ok()) return {};
  if (!x.host || !start.known() || !end.known()) {
    v1::Node node;
    v1::Slice& slice = *node.mutable_op()->mutable_slice();
    slice.add_axes(axis);
    SetSize(start, *slice.add_starts());
    SetSize(end, *slice.add_ends());
    slice.add_steps(step);
    return Emit(std::move(node), x);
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
