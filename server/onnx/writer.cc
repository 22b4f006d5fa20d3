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

int Writer::Axis(int64_t axis, int rank) {
  const std::vector<int> axes = Keep(ResolveAxes({axis}, rank));
  return axes.empty() ? 0 : axes[0];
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
    Scalar element = host.At(i);
    elements.push_back(element.known() ? Make({value.type, {1}},
                                              [&](int64_t) { return element; })
                                       : Range(value.type, element, 0, 1));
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

}  // namespace convd::importer
