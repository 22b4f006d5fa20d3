#include "graph/onnx/definitions.h"

#include <exception>

#include "common/quote.h"
#include "onnx/defs/schema.h"

namespace convd::importer {
namespace {

// The newest of some versions that is no newer than `opset`, or else the
// oldest.
int Nearest(const std::vector<int>& versions, int64_t opset) {
  const auto newer = std::ranges::upper_bound(versions, opset);
  return newer == versions.begin() ? *newer : *(newer - 1);
}

// libonnx throws.
absl::StatusOr<onnx::FunctionProto> Build(const onnx::NodeProto& proto,
                                          const OnnxNode& node) {
  const onnx::OpSchema* schema = onnx::OpSchemaRegistry::Schema(
      proto.op_type(), static_cast<int>(node.opset));
  if (schema == nullptr ||
      (!schema->HasFunction() && !schema->HasContextDependentFunction())) {
    return absl::UnimplementedError(
        absl::StrCat("opset ", node.opset, " does not define it"));
  }
  for (const onnx::AttributeProto& attribute : proto.attribute()) {
    if (!schema->attributes().contains(attribute.name())) {
      return absl::UnimplementedError(
          "the attribute " + Quote(attribute.name()) + " is not supported");
    }
  }
  schema->Verify(proto);
  onnx::FunctionProto function;
  int version = 0;
  if (schema->HasContextDependentFunction()) {
    std::vector<onnx::TypeProto> types(node.inputs.size());
    for (size_t i = 0; i < types.size(); ++i) {
      if (!node.Has(i)) continue;
      auto& type = *types[i].mutable_tensor_type();
      type.set_elem_type(TraitsOf(node.In(i).type).onnx_number);
      for (const Scalar& size : node.g.ShapeOf(node.In(i))) {
        auto& dim = *type.mutable_shape()->add_dim();
        if (size.known()) dim.set_dim_value(static_cast<int64_t>(size.number));
      }
    }
    version = Nearest(schema->context_dependent_function_opset_versions(),
                      node.opset);
    if (!schema->BuildContextDependentFunction(
            onnx::FunctionBodyBuildContextImpl(proto, types), function,
            version)) {
      return Invalid("ONNX does not define it for these attributes and types");
    }
  } else {
    version = Nearest(schema->function_opset_versions(), node.opset);
    function = *schema->GetFunction(version);
  }
  function.clear_opset_import();
  function.add_opset_import()->set_version(version);
  for (const auto& [name, attribute] : schema->attributes()) {
    if (attribute.default_value.type() != onnx::AttributeProto::UNDEFINED)
      *function.add_attribute_proto() = attribute.default_value;
    function.add_attribute(name);
  }
  return function;
}

Tensor ByDefinition(OnnxNode& n) { return n.expand(); }

}  // namespace

absl::StatusOr<onnx::FunctionProto> DefinitionOf(const onnx::NodeProto& proto,
                                                 const OnnxNode& node) {
  try {
    return Build(proto, node);
  } catch (const std::exception& error) {
    return Invalid("ONNX's schema refuses it: ", Quote(error.what()));
  }
}

std::span<const Converter> DefinedConverters() {
  static constexpr Converter kConverters[] = {
      {"AffineGrid", ByDefinition},
      {"BlackmanWindow", ByDefinition},
      {"CenterCropPad", ByDefinition},
      {"HammingWindow", ByDefinition},
      {"HannWindow", ByDefinition},
      {"MeanVarianceNormalization", ByDefinition},
      {"NegativeLogLikelihoodLoss", ByDefinition},
      {"RotaryEmbedding", ByDefinition},
      {"Shrink", ByDefinition},
      {"SoftmaxCrossEntropyLoss", ByDefinition},
      {"ThresholdedRelu", ByDefinition},
  };
  return kConverters;
}

}  // namespace convd::importer
