// Each attribute is written, by reflection, to the field of that name in its
// operator's message. An operator that fits no message is a NamedOperator.
#include "graph/proto/writer.h"

#include <algorithm>

#include "absl/container/flat_hash_set.h"
#include "absl/strings/ascii.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_split.h"
#include "graph/ops/constant.h"
#include "graph/ops/layer.h"
#include "graph/proto/tensors.h"

namespace convd {
namespace {

using google::protobuf::FieldDescriptor;
using google::protobuf::Message;

// Null if the enum has no such value.
const google::protobuf::EnumValueDescriptor* ValueOf(
    const google::protobuf::EnumDescriptor& type, std::string_view text) {
  return type.FindValueByName(
      absl::StrCat(PrefixOf(type), absl::AsciiStrToUpper(text)));
}

// Writes the operator of one node.
class OperatorWriter {
 public:
  explicit OperatorWriter(const Node& node)
      : node_(node), attributes_(node.op->attributes()) {}

  void Write(v1::Node& message) const {
    if (node_.As<op::Layer>() != nullptr) {
      SetFields(*message.mutable_layer());
      return;
    }
    v1::Operator& op = *message.mutable_op();
    const auto* kind =
        v1::Operator::descriptor()->FindFieldByName(node_.op->type());
    if (kind == nullptr ||
        !SetFields(node_.As<op::Constant>() != nullptr
                       ? op
                       : *op.GetReflection()->MutableMessage(&op, kind))) {
      WriteNamed(*op.mutable_named());
    }
  }

 private:
  void WriteNamed(v1::NamedOperator& named) const {
    named.set_type(node_.op->type());
    for (const auto& [name, value] : attributes_) {
      v1::Attribute& attribute = *named.add_attributes();
      attribute.set_name(name);
      if (const auto* integers = std::get_if<Shape>(&value)) {
        attribute.mutable_integers()->Assign(integers->begin(),
                                             integers->end());
      } else if (const auto* numbers = std::get_if<Scalars>(&value)) {
        for (const Scalar& x : *numbers) WriteSize(x, *attribute.add_numbers());
      } else {
        attribute.set_text(std::get<std::string>(value));
      }
    }
  }

  // False if the message cannot hold them all.
  bool SetFields(Message& message) const {
    return std::ranges::all_of(attributes_, [&](const auto& attribute) {
      return Set(message, attribute.first, attribute.second);
    });
  }

  bool Set(Message& message, std::string_view path,
           const Attribute& value) const {
    const std::pair<std::string_view, std::string_view> parts =
        absl::StrSplit(path, absl::MaxSplits('.', 1));
    const auto* field = message.GetDescriptor()->FindFieldByName(parts.first);
    if (field == nullptr) return false;
    const auto& set = *message.GetReflection();
    if (!parts.second.empty()) {
      return Set(*set.MutableMessage(&message, field), parts.second, value);
    }
    if (const auto* integers = std::get_if<Shape>(&value)) {
      for (const int64_t x : *integers) SetInteger(message, field, x);
    } else if (const auto* numbers = std::get_if<Scalars>(&value)) {
      for (const Scalar& x : *numbers) SetNumber(message, field, x);
    } else if (const auto* constant = std::get_if<ConstantTensor>(&value)) {
      auto& tensor =
          *static_cast<v1::Tensor*>(set.MutableMessage(&message, field));
      tensor = ToProto(constant->desc);
      tensor.set_data(constant->data);
    } else if (field->enum_type() == nullptr) {
      set.SetString(&message, field, std::get<std::string>(value));
    } else {
      const auto* choice =
          ValueOf(*field->enum_type(), std::get<std::string>(value));
      if (choice == nullptr) return false;
      set.SetEnum(&message, field, choice);
    }
    return true;
  }

  static void SetInteger(Message& message, const FieldDescriptor* field,
                         int64_t x) {
    const auto& set = *message.GetReflection();
    if (field->is_repeated()) {
      set.AddInt64(&message, field, x);
    } else if (field->cpp_type() == FieldDescriptor::CPPTYPE_INT64) {
      set.SetInt64(&message, field, x);
    } else if (field->cpp_type() == FieldDescriptor::CPPTYPE_INT32) {
      set.SetInt32(&message, field, static_cast<int32_t>(x));
    } else if (field->cpp_type() == FieldDescriptor::CPPTYPE_BOOL) {
      set.SetBool(&message, field, x != 0);
    } else {
      set.MutableMessage(&message, field);  // A flag that it is there.
    }
  }

  void SetNumber(Message& message, const FieldDescriptor* field,
                 const Scalar& x) const {
    const auto& set = *message.GetReflection();
    if (field->message_type() != nullptr) {
      WriteSize(
          x, *static_cast<v1::Size*>(
                 field->is_repeated() ? set.AddMessage(&message, field)
                                      : set.MutableMessage(&message, field)));
    } else if (field->is_repeated()) {
      set.AddFloat(&message, field, static_cast<float>(x.number));
    } else if (field->cpp_type() == FieldDescriptor::CPPTYPE_FLOAT) {
      set.SetFloat(&message, field, static_cast<float>(x.number));
    } else {
      set.SetDouble(&message, field, x.number);
    }
  }

  void WriteSize(const Scalar& scalar, v1::Size& size) const {
    size.set_value(scalar.number);
    for (const Term& term : scalar.formula) {
      v1::SizeTerm& message = *size.add_terms();
      if (const auto* number = std::get_if<double>(&term)) {
        message.set_number(*number);
      } else if (const auto* measured = std::get_if<AxisOf>(&term)) {
        message.mutable_dimension()->set_axis(measured->axis);
        message.mutable_dimension()->set_input(static_cast<int>(
            std::ranges::find(node_.measured, measured->value, &Value::id) -
            node_.measured.begin()));
      } else {
        const auto& row = RowOf(std::get<SizeOperation>(term), kSizeOperations);
        message.set_operation(static_cast<v1::SizeOperation>(
            ValueOf(*v1::SizeOperation_descriptor(), row.name)->number()));
      }
    }
  }

  const Node& node_;
  const AttributeMap attributes_;
};

// By Value::id.
std::vector<std::string> UniqueNames(const Graph& graph) {
  std::vector<std::string> names(graph.value_count());
  absl::flat_hash_set<std::string> taken;
  const auto give_names = [&](const std::vector<Value*>& values) {
    for (const Value* value : values) {
      std::string& name = names[value->id];
      if (!name.empty()) continue;
      name = value->name;
      while (name.empty() || !taken.insert(name).second) {
        absl::StrAppend(&name, "#", value->id);
      }
    }
  };
  give_names(graph.inputs());
  give_names(graph.outputs());
  for (const Node& node : graph.nodes()) give_names(node.outputs);
  return names;
}

}  // namespace

v1::Graph WriteGraph(const Graph& graph) {
  const std::vector<std::string> names = UniqueNames(graph);
  const auto add_names = [&](std::span<Value* const> values, auto* list) {
    for (const Value* value : values) *list->Add() = names[value->id];
  };
  const auto add_types = [&](const std::vector<Value*>& values, auto* list) {
    for (const Value* value : values) {
      if (!value->declared) continue;
      (*list->Add() = ToProto(*value->declared)).set_name(names[value->id]);
    }
  };
  v1::Graph message;
  add_names(graph.inputs(), message.mutable_inputs());
  add_names(graph.outputs(), message.mutable_outputs());
  add_types(graph.inputs(), message.mutable_input_types());
  add_types(graph.outputs(), message.mutable_output_types());
  message.set_compute_float16(graph.compute_float16);
  for (const Node& node : graph.nodes()) {
    v1::Node& written = *message.add_nodes();
    OperatorWriter(node).Write(written);
    add_names(node.inputs, written.mutable_inputs());
    add_names(node.measured, written.mutable_shape_inputs());
    written.set_output(names[node.output()->id]);
    add_names(std::span(node.outputs).subspan(1),
              written.mutable_more_outputs());
  }
  return message;
}

}  // namespace convd
