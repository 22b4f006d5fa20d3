#include "graph/onnx/node_importer.h"

#include <utility>

#include "common/quote.h"
#include "graph/onnx/definitions.h"
#include "graph/onnx/structure.h"
#include "utf8_validity.h"

namespace convd::importer {
namespace {

using Place = TensorReader::Place;

constexpr size_t kLongestName = 1024;
constexpr int kDeepestNesting = 64;

std::string LabelOf(const onnx::NodeProto& node) {
  const std::string type = TypeOf(node);
  const std::string& name = node.name().empty() && !node.output().empty()
                                ? node.output(0)
                                : node.name();
  return absl::StrCat(FindConverter(type) != nullptr ? type : Quote(type), " ",
                      Quote(name));
}

std::string KeyOf(std::string_view domain, std::string_view name,
                  std::string_view overload) {
  return absl::StrCat(domain.size(), ":", domain, name.size(), ":", name,
                      overload);
}

// Other errors, such as a limit that is passed, end the import.
bool IsRefusal(const absl::Status& status) {
  return absl::IsInvalidArgument(status) || absl::IsUnimplemented(status) ||
         status.code() == FollowsRefusal().code();
}

}  // namespace

NodeImporter::NodeImporter(const onnx::ModelProto& model,
                           const Options& options, GraphBuilder& g,
                           TensorReader& reader)
    : graph_(model.graph()),
      options_(options),
      g_(g),
      reader_(reader),
      lookahead_(graph_,
                 [this](const std::string& name) {
                   return Find(name).value_or(Tensor());
                 }),
      reads_left_(CountReads(graph_)),
      nodes_left_(options.most_nodes),
      main_{options.opset} {
  for (const onnx::FunctionProto& function : model.functions()) {
    functions_[KeyOf(function.domain(), function.name(), function.overload())] =
        &function;
  }
  for (const auto& info : graph_.value_info()) declared_[info.name()] = &info;
}

absl::Status NodeImporter::Define(Scope& scope, const std::string& name,
                                  absl::StatusOr<Tensor> value) {
  if (name.size() > kLongestName || !utf8_range::IsStructurallyValid(name)) {
    return Invalid("a name must be UTF-8 of at most ", kLongestName, " bytes");
  }
  if (value.ok() && &scope == &main_) g_.Name(*value, name);
  if (scope.values.emplace(name, std::move(value)).second)
    return absl::OkStatus();
  return Invalid(Quote(name), " is defined twice");
}

absl::StatusOr<Tensor> NodeImporter::Find(const Scope& scope,
                                          const std::string& name) {
  for (const Scope* next = &scope; next != nullptr; next = next->outer) {
    const auto found = next->values.find(name);
    if (found != next->values.end()) return found->second;
  }
  return Invalid(Quote(name),
                 " is no input, initializer or output of an earlier node");
}

absl::Status NodeImporter::ReadInitializers() {
  for (const onnx::TensorProto& tensor : graph_.initializer()) {
    absl::StatusOr<Tensor> host = reader_.Read(tensor, Place::kMainGraph);
    // One of a type that is not supported is a reason where it is read.
    const absl::Status status =
        About("initializer " + Quote(tensor.name()), host.status());
    if (!absl::IsUnimplemented(status)) RETURN_IF_ERROR(status);
    RETURN_IF_ERROR(
        Define(tensor.name(), status.ok() ? std::move(host) : status));
  }
  return absl::OkStatus();
}

absl::Status NodeImporter::ConvertAll() {
  Refusals refusals;
  for (const onnx::NodeProto& node : graph_.node()) {
    if (node.output().empty()) continue;
    if (const absl::Status status = Convert(node, main_); !status.ok()) {
      if (!IsRefusal(status) && refusals.empty())
        return About(LabelOf(node), status);
      refusals.Add(TypeOf(node), LabelOf(node), status);
      if (!IsRefusal(status)) break;
      g_.ClearStatus();
      StandIn(node);
    }
    // Frees weights of which the graph holds a transposed or converted copy.
    for (const std::string_view name : NamesReadBy(node)) {
      const auto value = main_.values.find(std::string(name));
      if (--reads_left_[name] > 0 || value == main_.values.end()) continue;
      value->second = absl::InternalError("a freed value was read");
    }
  }
  return refusals.status();
}

void NodeImporter::StandIn(const onnx::NodeProto& proto) {
  for (const std::string& name : proto.output()) {
    absl::StatusOr<Tensor>& value = main_.values[name] = FollowsRefusal();
    const auto declared = declared_.find(name);
    if (declared == declared_.end()) continue;
    // What follows a constant would be refused for reading data in its place.
    const bool reads_data =
        std::ranges::any_of(proto.input(), [&](const std::string& input) {
          const absl::StatusOr<Tensor> x = Find(input);
          return x.ok() && x->value != nullptr;
        });
    const absl::StatusOr<TensorDesc> desc = DeclaredDesc(*declared->second);
    if (reads_data && desc.ok()) value = g_.AddInput(name, *desc);
  }
}

absl::StatusOr<NodeImporter::Attributes> NodeImporter::ReadAttributes(
    const onnx::NodeProto& proto, const Scope& scope, OnnxNode& node) {
  Attributes attributes;
  for (const onnx::AttributeProto& attribute : proto.attribute()) {
    const std::string& name = attribute.name();
    if (node.Has(name))
      return Invalid("it has the attribute ", Quote(name), " twice");
    const std::string& formal = attribute.ref_attr_name();
    if (formal.empty()) {
      attributes[name] = &attribute;
      ASSIGN_OR_RETURN(
          node.attributes[name],
          reader_.Read(attribute,
                       &scope == &main_ ? Place::kMainGraph : Place::kNested));
    } else if (scope.arguments == nullptr) {
      return Invalid("the attribute ", Quote(name),
                     " refers to a function's, outside any function");
    } else if (scope.arguments->contains(formal)) {
      attributes[name] = scope.arguments->at(formal);
      (node.attributes[name] = scope.argument_values->at(formal)).read = false;
    }
  }
  return attributes;
}

absl::Status NodeImporter::CountNode() {
  if (--nodes_left_ >= 0) return absl::OkStatus();
  return absl::ResourceExhaustedError(
      "with its functions and loops spelled out, the model passes "
      "--max-graph-nodes");
}

absl::Status NodeImporter::Convert(const onnx::NodeProto& proto, Scope& scope) {
  RETURN_IF_ERROR(CountNode());
  if (absorbed_.contains(&proto))
    return Define(scope, proto.output(0), Find(scope, proto.input(0)));
  const std::string type = TypeOf(proto);
  const Converter* converter = FindConverter(type);
  const auto function =
      functions_.find(KeyOf(proto.domain(), proto.op_type(), proto.overload()));
  if (converter == nullptr && function == functions_.end())
    return UnsupportedOperator(type);

  OnnxNode node{g_, type, scope.opset, options_.fast_math,
                options_.compute_float16};
  for (const std::string& name : proto.input()) {
    auto& input = node.inputs.emplace_back();
    if (name.empty()) continue;
    const absl::StatusOr<Tensor> value = Find(scope, name);
    // A function's input that its call left out is left out here too.
    if (!absl::IsNotFound(value.status())) {
      ASSIGN_OR_RETURN(input, value);
    }
  }
  ASSIGN_OR_RETURN(const Attributes attributes,
                   ReadAttributes(proto, scope, node));
  for (const std::string& name : proto.output()) {
    node.read_outputs.push_back(
        !name.empty() && (&scope != &main_ || reads_left_.contains(name)));
  }
  node.outputs.resize(proto.output_size());
  node.expand = [&] {
    return g_.Fail(Expand(proto, attributes, scope.depth, node));
  };
  node.branch = [&](const onnx::GraphProto& graph,
                    const std::vector<Tensor>& inputs) {
    return g_.Keep(Branch(graph, inputs, scope));
  };
  if (function != functions_.end()) {
    RETURN_IF_ERROR(Call(*function->second, attributes, scope.depth, node));
  } else {
    const Tensor first = ConvertOperator(*converter, proto, scope, node);
    node.outputs.resize(proto.output_size());
    if (first.exists() && !node.outputs.empty()) node.outputs[0] = first;
  }
  node.RefuseUnreadAttributes();
  RETURN_IF_ERROR(g_.status());
  for (int index = 0; index < proto.output_size(); ++index) {
    if (proto.output(index).empty()) continue;
    absl::StatusOr<Tensor> value = absl::UnimplementedError(absl::StrCat(
        "output ", index, " of ", Quote(type), " is not supported"));
    if (node.outputs[index]) value = *node.outputs[index];
    if (!node.outputs_are_independent) RETURN_IF_ERROR(value.status());
    RETURN_IF_ERROR(Define(scope, proto.output(index), std::move(value)));
  }
  return absl::OkStatus();
}

absl::Status NodeImporter::ConvertNested(
    const google::protobuf::RepeatedPtrField<onnx::NodeProto>& nodes,
    Scope& scope) {
  if (scope.depth > kDeepestNesting) {
    return absl::ResourceExhaustedError(absl::StrCat(
        "functions and branches nest more than ", kDeepestNesting, " deep"));
  }
  for (const onnx::NodeProto& node : nodes) {
    const absl::Status status = Convert(node, scope);
    if (status.ok()) continue;
    // The builder keeps its first error, which is to say where it arose.
    g_.ClearStatus();
    return IsRefusal(status) ? About(LabelOf(node), status) : status;
  }
  return absl::OkStatus();
}

absl::Status NodeImporter::Call(const onnx::FunctionProto& function,
                                Attributes arguments, int depth,
                                OnnxNode& node) {
  RETURN_IF_ERROR(g_.status());
  if (std::ssize(node.inputs) > function.input_size() ||
      std::ssize(node.outputs) > function.output_size()) {
    return Invalid("it has more inputs or outputs than its function");
  }
  for (const std::string& name : function.attribute()) node.Ignore({name});
  for (const onnx::AttributeProto& usual : function.attribute_proto()) {
    if (arguments.try_emplace(usual.name(), &usual).second) {
      ASSIGN_OR_RETURN(node.attributes[usual.name()],
                       reader_.Read(usual, Place::kNested));
    }
    node.Ignore({usual.name()});
  }
  Scope scope{options_.opset, depth + 1, nullptr, &arguments, &node.attributes};
  if (const std::optional<int64_t> own = FindOpset(function.opset_import())) {
    ASSIGN_OR_RETURN(scope.opset, CheckOpset(*own));
  }
  for (int i = 0; i < function.input_size(); ++i) {
    absl::StatusOr<Tensor> value = absl::NotFoundError("an input is left out");
    if (node.Has(i)) value = *node.inputs[i];
    RETURN_IF_ERROR(Define(scope, function.input(i), std::move(value)));
  }
  RETURN_IF_ERROR(ConvertNested(function.node(), scope));
  for (size_t i = 0; i < node.outputs.size(); ++i) {
    const absl::StatusOr<Tensor> value = Find(scope, function.output(i));
    if (value.ok()) node.outputs[i] = *value;
  }
  return absl::OkStatus();
}

absl::Status NodeImporter::Expand(const onnx::NodeProto& proto,
                                  const Attributes& attributes, int depth,
                                  OnnxNode& node) {
  onnx::NodeProto whole;
  whole.set_op_type(proto.op_type());
  *whole.mutable_output() = proto.output();
  for (int i = 0; i < proto.input_size(); ++i)
    whole.add_input(node.Has(i) ? proto.input(i) : "");
  for (const auto& [name, attribute] : attributes)
    (*whole.add_attribute() = *attribute).set_name(name);
  ASSIGN_OR_RETURN(const onnx::FunctionProto function,
                   DefinitionOf(whole, node));
  return Call(function, attributes, depth, node);
}

absl::StatusOr<std::vector<Tensor>> NodeImporter::Branch(
    const onnx::GraphProto& graph, const std::vector<Tensor>& inputs,
    const Scope& outer) {
  RETURN_IF_ERROR(g_.status());
  Scope scope{outer.opset, outer.depth + 1, &outer, outer.arguments,
              outer.argument_values};
  if (graph.input_size() != std::ssize(inputs))
    return Invalid("its graph must have ", inputs.size(), " inputs");
  // The rounds of a loop count, even if its body has no node.
  RETURN_IF_ERROR(CountNode());
  for (int i = 0; i < graph.input_size(); ++i)
    RETURN_IF_ERROR(Define(scope, graph.input(i).name(), inputs[i]));
  for (const onnx::TensorProto& tensor : graph.initializer()) {
    ASSIGN_OR_RETURN(const Tensor value, reader_.Read(tensor, Place::kNested));
    RETURN_IF_ERROR(Define(scope, tensor.name(), value));
  }
  RETURN_IF_ERROR(ConvertNested(graph.node(), scope));
  std::vector<Tensor> outputs;
  for (const onnx::ValueInfoProto& output : graph.output()) {
    const absl::StatusOr<Tensor> value = Find(scope, output.name());
    if (absl::IsNotFound(value.status()))
      return Invalid("a branch gives an input that is left out");
    ASSIGN_OR_RETURN(outputs.emplace_back(), value);
  }
  return outputs;
}

Tensor NodeImporter::ConvertOperator(const Converter& converter,
                                     const onnx::NodeProto& proto,
                                     const Scope& scope, OnnxNode& node) {
  if (const auto next =
          &scope == &main_ ? lookahead_.QuantizerAfter(proto) : std::nullopt) {
    if (const std::optional<Tensor> y =
            ConvertToIntegers(node, next->quantizer)) {
      absorbed_.insert(next->absorbed.begin(), next->absorbed.end());
      return *y;
    }
  }
  // No class needs more boxes than are read of all classes together.
  if (&scope == &main_ && node.Is("NonMaxSuppression") && node.Has(2)) {
    if (const auto rows = lookahead_.RowsReadOf(proto)) {
      node.inputs[2] = g_.Binary(op::Function::kMinimum, node.In(2),
                                 g_.Integer(Scalar::Integer(*rows)));
    }
  }
  return ConvertKeepingIntegers(converter, node);
}

}  // namespace convd::importer
