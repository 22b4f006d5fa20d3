// An operator's message is read by reflection: each field that is set becomes
// the attribute of that name. So this file knows no operator.
#include "graph/proto/reader.h"

#include <algorithm>
#include <utility>

#include "absl/container/flat_hash_map.h"
#include "absl/strings/ascii.h"
#include "common/invalid.h"
#include "common/quote.h"
#include "common/status_macros.h"
#include "graph/ops/layer.h"
#include "graph/proto/tensors.h"

namespace convd {
namespace {

using google::protobuf::FieldDescriptor;
using google::protobuf::Message;
using Names = google::protobuf::RepeatedPtrField<std::string>;

// The text of an enum's value: LAYOUT_NHWC is "nhwc".
absl::StatusOr<std::string> TextOf(const google::protobuf::EnumDescriptor& type,
                                   int number, std::string_view field) {
  const auto* value = type.FindValueByNumber(number);
  if (value == nullptr) return UnknownValue(field, number);
  return absl::AsciiStrToLower(value->name().substr(PrefixOf(type).size()));
}

absl::Status CheckCount(std::string_view name, size_t count) {
  if (count <= kMaxAttributeValues) return absl::OkStatus();
  return Invalid(name, " has ", count, " values, but may have ",
                 kMaxAttributeValues);
}

// Reads the operator of one node.
class OperatorReader {
 public:
  explicit OperatorReader(std::vector<Value*> measured)
      : measured_(std::move(measured)) {}

  absl::StatusOr<Operator> Read(const v1::Node& node) && {
    ASSIGN_OR_RETURN(const std::string_view type, ReadAttributes(node));
    return Operator::FromAttributes(type, std::move(attributes_));
  }

 private:
  // Gives the operator's type.
  absl::StatusOr<std::string_view> ReadAttributes(const v1::Node& node) {
    if (!node.has_op()) {
      RETURN_IF_ERROR(ReadFields(node.layer(), ""));
      return op::Layer::kType;
    }
    if (node.has_layer()) {
      return Invalid("layer and op are both set, but a node does one thing");
    }
    const v1::Operator& op = node.op();
    if (op.has_named()) {
      for (const v1::Attribute& attribute : op.named().attributes()) {
        RETURN_IF_ERROR(ReadNamed(attribute));
      }
      return op.named().type();
    }
    const auto* kind =
        v1::Operator::descriptor()->FindFieldByNumber(op.kind_case());
    if (kind == nullptr) return Invalid("op has no kind");
    RETURN_IF_ERROR(ReadFields(
        op.has_constant() ? op : op.GetReflection()->GetMessage(op, kind), ""));
    return kind->name();
  }

  absl::Status ReadNamed(const v1::Attribute& attribute) {
    const std::string name = Quote(attribute.name());
    const auto& integers = attribute.integers();
    const auto& numbers = attribute.numbers();
    RETURN_IF_ERROR(CheckCount(name, integers.size() + numbers.size()));
    if (!integers.empty() + !numbers.empty() + !attribute.text().empty() > 1) {
      return Invalid("the attribute ", name, " has values of several kinds");
    }
    Attribute value = Shape(integers.begin(), integers.end());
    if (!attribute.text().empty()) value = attribute.text();
    if (!numbers.empty()) value = Scalars();
    for (const v1::Size& size : numbers) {
      ASSIGN_OR_RETURN(std::get<Scalars>(value).emplace_back(), ReadSize(size));
    }
    if (attributes_.emplace(attribute.name(), std::move(value)).second) {
      return absl::OkStatus();
    }
    return Invalid("the attribute ", name, " is given twice");
  }

  // A message inside it becomes a flag, and its fields "outer.inner".
  absl::Status ReadFields(const Message& message, const std::string& prefix) {
    std::vector<const FieldDescriptor*> fields;
    message.GetReflection()->ListFields(message, &fields);
    for (const FieldDescriptor* field : fields) {
      const std::string name = absl::StrCat(prefix, field->name());
      ASSIGN_OR_RETURN(Attribute value, field->is_repeated()
                                            ? ReadList(message, field, name)
                                            : ReadOne(message, field, name));
      attributes_.emplace(name, std::move(value));
    }
    return absl::OkStatus();
  }

  absl::StatusOr<Attribute> ReadOne(const Message& message,
                                    const FieldDescriptor* field,
                                    const std::string& name) {
    const auto& get = *message.GetReflection();
    switch (field->cpp_type()) {
      case FieldDescriptor::CPPTYPE_BOOL:
        return Shape{get.GetBool(message, field) ? 1 : 0};
      case FieldDescriptor::CPPTYPE_INT32:
        return Shape{get.GetInt32(message, field)};
      case FieldDescriptor::CPPTYPE_INT64:
        return Shape{get.GetInt64(message, field)};
      case FieldDescriptor::CPPTYPE_FLOAT:
        return Scalars{get.GetFloat(message, field)};
      case FieldDescriptor::CPPTYPE_DOUBLE:
        return Scalars{get.GetDouble(message, field)};
      case FieldDescriptor::CPPTYPE_STRING:
        return get.GetString(message, field);
      case FieldDescriptor::CPPTYPE_ENUM:
        return TextOf(*field->enum_type(), get.GetEnumValue(message, field),
                      name);
      default:
        break;
    }
    const Message& inner = get.GetMessage(message, field);
    if (field->message_type() == v1::Size::descriptor()) {
      ASSIGN_OR_RETURN(Scalar size,
                       ReadSize(static_cast<const v1::Size&>(inner)));
      return Scalars{std::move(size)};
    }
    if (field->message_type() == v1::Tensor::descriptor()) {
      const auto& tensor = static_cast<const v1::Tensor&>(inner);
      ASSIGN_OR_RETURN(TensorDesc desc, FromProto(tensor, name));
      return ConstantTensor{std::move(desc), tensor.data()};
    }
    RETURN_IF_ERROR(ReadFields(inner, name + "."));
    return Shape{1};
  }

  absl::StatusOr<Attribute> ReadList(const Message& message,
                                     const FieldDescriptor* field,
                                     std::string_view name) const {
    const auto& get = *message.GetReflection();
    const int count = get.FieldSize(message, field);
    RETURN_IF_ERROR(CheckCount(name, count));
    Shape integers;
    Scalars numbers;
    for (int i = 0; i < count; ++i) {
      if (field->cpp_type() == FieldDescriptor::CPPTYPE_INT64) {
        integers.push_back(get.GetRepeatedInt64(message, field, i));
      } else if (field->cpp_type() == FieldDescriptor::CPPTYPE_FLOAT) {
        numbers.emplace_back(get.GetRepeatedFloat(message, field, i));
      } else {
        ASSIGN_OR_RETURN(numbers.emplace_back(),
                         ReadSize(static_cast<const v1::Size&>(
                             get.GetRepeatedMessage(message, field, i))));
      }
    }
    if (numbers.empty()) return integers;
    return numbers;
  }

  absl::StatusOr<Scalar> ReadSize(const v1::Size& size) const {
    if (size.terms().empty()) return size.value();
    if (std::cmp_greater(size.terms_size(), kMaxFormulaTerms)) {
      return absl::ResourceExhaustedError(
          absl::StrCat("a size has ", size.terms_size(),
                       " terms, but may have ", kMaxFormulaTerms));
    }
    Formula formula;
    int depth = 0;
    for (const v1::SizeTerm& term : size.terms()) {
      ASSIGN_OR_RETURN(formula.emplace_back(), ReadTerm(term));
      if (const auto* operation = std::get_if<SizeOperation>(&formula.back())) {
        depth -= RowOf(*operation, kSizeOperations).operands;
      }
      if (depth++ < 0)
        return Invalid("an operation of a size lacks an operand");
    }
    if (depth == 1) return Scalar(std::move(formula));
    return Invalid("the terms of a size leave ", depth,
                   " numbers, and not one");
  }

  absl::StatusOr<Term> ReadTerm(const v1::SizeTerm& term) const {
    if (term.has_number()) return term.number();
    if (term.has_dimension()) {
      const int input = term.dimension().input();
      if (input < 0 || input >= std::ssize(measured_)) {
        return Invalid("a size measures input ", input,
                       ", but shape_inputs has ", measured_.size(), " names");
      }
      return AxisOf{measured_[input]->id, term.dimension().axis()};
    }
    ASSIGN_OR_RETURN(const std::string name,
                     TextOf(*v1::SizeOperation_descriptor(), term.operation(),
                            "a size's operation"));
    const auto* row =
        std::ranges::find(kSizeOperations, name, &SizeOperationTraits::name);
    if (row == kSizeOperations.end())
      return Invalid("a size's term is not set");
    return row->value;
  }

  const std::vector<Value*> measured_;
  AttributeMap attributes_;
};

// A tensor whose sizes may be -1.
absl::StatusOr<TensorDesc> ReadDeclaration(v1::Tensor tensor,
                                           std::string_view role) {
  const std::string field = absl::StrCat(role, " ", Quote(tensor.name()));
  if (!tensor.data().empty()) return Invalid(field, " must have no data");
  const Shape shape(tensor.shape().begin(), tensor.shape().end());
  std::ranges::replace(*tensor.mutable_shape(), -1, 1);
  ASSIGN_OR_RETURN(const TensorDesc least, FromProto(tensor, field));
  return TensorDesc{least.type, shape};
}

class GraphReader {
 public:
  absl::StatusOr<Graph> Read(const v1::Graph& message) && {
    if (message.inputs().empty() || message.nodes().empty() ||
        message.outputs().empty()) {
      return Invalid(
          "a graph needs at least one input, one node and one output");
    }
    RETURN_IF_ERROR(ReadInputs(message));
    for (int index = 0; index < message.nodes_size(); ++index) {
      absl::Status status = ReadNode(message.nodes(index));
      if (status.ok()) continue;
      if (message.nodes_size() == 1) return status;
      return absl::Status(
          status.code(),
          absl::StrCat("nodes[", index, "]: ", status.message(), " (in ",
                       Quote(message.nodes(index).output()), ")"));
    }
    RETURN_IF_ERROR(ReadOutputs(message));
    graph_.compute_float16 = message.compute_float16();
    return std::move(graph_);
  }

 private:
  absl::Status ReadInputs(const v1::Graph& message) {
    if (message.inputs_size() > kMaxInputs) {
      return absl::ResourceExhaustedError(
          absl::StrCat("the graph has ", message.inputs_size(),
                       " inputs, which passes the limit of ", kMaxInputs));
    }
    std::vector<std::optional<TensorDesc>> declared(message.inputs_size());
    for (const v1::Tensor& tensor : message.input_types()) {
      const auto input = std::ranges::find(message.inputs(), tensor.name()) -
                         message.inputs().begin();
      if (input == message.inputs_size() || declared[input]) {
        return Invalid("input_types has ", Quote(tensor.name()),
                       ", but may name only inputs, each once");
      }
      ASSIGN_OR_RETURN(declared[input], ReadDeclaration(tensor, "input"));
    }
    for (int index = 0; index < message.inputs_size(); ++index) {
      RETURN_IF_ERROR(Define(message.inputs(index), "graph.inputs",
                             graph_.AddInput("", std::move(declared[index]))));
    }
    return absl::OkStatus();
  }

  absl::Status ReadNode(const v1::Node& message) {
    ASSIGN_OR_RETURN(auto measured,
                     Find(message.shape_inputs(), "shape_inputs"));
    ASSIGN_OR_RETURN(auto inputs, Find(message.inputs(), "inputs"));
    ASSIGN_OR_RETURN(Operator op,
                     OperatorReader(std::move(measured)).Read(message));
    RETURN_IF_ERROR(CheckOperator(op, inputs.size()));
    if (op->arity().outputs != 1 + message.more_outputs_size()) {
      return Invalid("more_outputs has ", message.more_outputs_size(),
                     " names, but ", op->name(), " gives ", op->arity().outputs,
                     " outputs in all");
    }
    const Node& node = graph_.Add(std::move(op), std::move(inputs));
    RETURN_IF_ERROR(Define(message.output(), "output", node.output()));
    for (int index = 0; index < message.more_outputs_size(); ++index) {
      RETURN_IF_ERROR(Define(message.more_outputs(index), "more_outputs",
                             node.outputs[index + 1]));
    }
    return absl::OkStatus();
  }

  absl::Status ReadOutputs(const v1::Graph& message) {
    ASSIGN_OR_RETURN(const auto outputs,
                     Find(message.outputs(), "graph.outputs"));
    for (Value* output : outputs) {
      if (output->producer == nullptr || output->is_output) {
        return Invalid("outputs must name distinct nodes");
      }
      graph_.AddOutput(output);
    }
    for (const v1::Tensor& tensor : message.output_types()) {
      ASSIGN_OR_RETURN(TensorDesc desc, ReadDeclaration(tensor, "output"));
      const auto found = values_.find(tensor.name());
      if (found != values_.end() && found->second->is_output) {
        found->second->declared = std::move(desc);
      }
    }
    return absl::OkStatus();
  }

  absl::Status Define(std::string_view name, std::string_view field,
                      Value* value) {
    if (name.empty()) return Invalid(field, " has an empty name");
    value->name = name;
    if (values_.emplace(name, value).second) return absl::OkStatus();
    return Invalid(field, " defines ", Quote(name), " a second time");
  }

  absl::StatusOr<std::vector<Value*>> Find(const Names& names,
                                           std::string_view field) const {
    std::vector<Value*> values;
    for (const std::string& name : names) {
      const auto found = values_.find(name);
      if (found == values_.end()) {
        return Invalid(field, " has ", Quote(name),
                       ", which is neither an input of the graph nor the "
                       "output of an earlier node");
      }
      values.push_back(found->second);
    }
    return values;
  }

  Graph graph_;
  absl::flat_hash_map<std::string_view, Value*> values_;
};

}  // namespace

absl::StatusOr<Graph> ReadGraph(const v1::Graph& message) {
  return GraphReader().Read(message);
}

}  // namespace convd
