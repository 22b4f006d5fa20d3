#include "server/inference/messages.h"

#include <algorithm>
#include <array>
#include <set>
#include <string_view>
#include <utility>

#include "absl/strings/ascii.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_replace.h"
#include "common/invalid.h"
#include "common/quote.h"
#include "common/status_macros.h"
#include "graph/proto/tensors.h"
#include "server/inference/model_types.h"

namespace convd {
namespace {

constexpr const char* kPlatform = "convd";
// Triton's clients want a number. The server's own limits are on bytes.
constexpr int kMaxBatchSize = 1024;

// The protocol's name for a type: "FP32", "UINT8".
std::string DatatypeOf(const TypeTraits& row) {
  return absl::AsciiStrToUpper(
      absl::StrReplaceAll(row.name, {{"float", "fp"}}));
}

std::string DatatypeOf(v1::DataType type) {
  return DatatypeOf(TraitsOf(*FindType(&TypeTraits::api_number, int{type})));
}

absl::Status CheckParameters(
    const google::protobuf::RepeatedPtrField<inference::Parameter>& list) {
  for (const inference::Parameter& parameter : list) {
    if (parameter.key() == "classification" ||
        parameter.key().starts_with("shared_memory")) {
      return absl::UnimplementedError(
          absl::StrCat("the parameter ", Quote(parameter.key()),
                       " belongs to an extension that convd does not have"));
    }
  }
  return absl::OkStatus();
}

template <typename T, typename Wide>
absl::StatusOr<std::string> Packed(
    const google::protobuf::RepeatedField<Wide>& values) {
  std::string bytes;
  for (const Wide wide : values) {
    const auto value = static_cast<T>(wide);
    if (sizeof(T) < sizeof(Wide) && value != wide) {
      return Invalid("contents has ", wide, ", which its datatype cannot hold");
    }
    bytes.append(reinterpret_cast<const char*>(&value), sizeof value);
  }
  return bytes;
}

absl::StatusOr<std::string> Packed(const inference::InferTensorContents& all,
                                   DataType type) {
  switch (type) {
    case DataType::kFloat32:
      return Packed<float>(all.fp32_contents());
    case DataType::kBool:
      return Packed<uint8_t>(all.bool_contents());
    case DataType::kInt8:
      return Packed<int8_t>(all.int_contents());
    case DataType::kInt16:
      return Packed<int16_t>(all.int_contents());
    case DataType::kInt32:
      return Packed<int32_t>(all.int_contents());
    case DataType::kInt64:
      return Packed<int64_t>(all.int64_contents());
    case DataType::kUint8:
      return Packed<uint8_t>(all.uint_contents());
    case DataType::kUint16:
      return Packed<uint16_t>(all.uint_contents());
    case DataType::kUint32:
      return Packed<uint32_t>(all.uint_contents());
    case DataType::kUint64:
      return Packed<uint64_t>(all.uint64_contents());
    default:
      return Invalid(Name(type), " must come in raw_input_contents");
  }
}

void Describe(const v1::Tensor& tensor, inference::TensorMetadata& metadata) {
  metadata.set_name(tensor.name());
  metadata.set_datatype(DatatypeOf(tensor.dtype()));
  *metadata.mutable_shape() = tensor.shape();
}

inference::ModelMetadataResponse MetadataOf(const std::string& name,
                                            const ModelTypes& types,
                                            const v1::Graph& names) {
  inference::ModelMetadataResponse metadata;
  metadata.set_name(name);
  metadata.add_versions(kModelVersion);
  metadata.set_platform(kPlatform);
  for (int index = 0; index < names.inputs_size(); ++index) {
    v1::Tensor input = ToProto(types.inputs[index]);
    input.set_name(names.inputs(index));
    Describe(input, *metadata.add_inputs());
  }
  for (int index = 0; index < names.outputs_size(); ++index) {
    v1::Tensor output = ToProto(TensorDesc{DataType::kFloat32, {-1}});
    for (const v1::Tensor& declared : names.output_types()) {
      if (declared.name() == names.outputs(index)) output = declared;
    }
    if (!types.outputs.empty()) output = ToProto(types.outputs[index]);
    output.set_name(names.outputs(index));
    Describe(output, *metadata.add_outputs());
  }
  return metadata;
}

// `entry` is a ModelInput or a ModelOutput.
void Configure(const inference::TensorMetadata& tensor, bool batchable,
               auto& entry) {
  inference::DataType type = inference::TYPE_INVALID;
  if (inference::DataType_Parse("TYPE_" + tensor.datatype(), &type)) {
    entry.set_data_type(type);
  }
  entry.set_name(tensor.name());
  entry.mutable_dims()->Assign(tensor.shape().begin() + (batchable ? 1 : 0),
                               tensor.shape().end());
}

}  // namespace

absl::StatusOr<v1::ModelRef> RefTo(const std::string& name,
                                   const std::string& version) {
  if (!version.empty() && version != kModelVersion) {
    return absl::NotFoundError(
        absl::StrCat("the version is ", Quote(version),
                     ", but every model has only version ", kModelVersion));
  }
  v1::ModelRef ref;
  ref.set_name(name);
  return ref;
}

absl::StatusOr<v1::RunRequest> Decode(
    const inference::ModelInferRequest& request) {
  v1::RunRequest run;
  ASSIGN_OR_RETURN(*run.mutable_model(),
                   RefTo(request.model_name(), request.model_version()));
  const int raw_count = request.raw_input_contents_size();
  for (const auto& output : request.outputs()) {
    RETURN_IF_ERROR(CheckParameters(output.parameters()));
  }
  for (int index = 0; index < request.inputs_size(); ++index) {
    const inference::InferInputTensor& input = request.inputs(index);
    RETURN_IF_ERROR(CheckParameters(input.parameters()));
    if (raw_count > 0 &&
        (raw_count != request.inputs_size() || input.has_contents())) {
      return Invalid("raw_input_contents has ", raw_count,
                     " entries, but must stand in for the contents of all ",
                     request.inputs_size(), " inputs or of none");
    }
    const auto name_of = [](const TypeTraits& row) { return DatatypeOf(row); };
    const std::optional<DataType> found = FindType(name_of, input.datatype());
    if (!found) {
      const auto append = [&](std::string* out, const TypeTraits& row) {
        *out += name_of(row);
      };
      return Invalid("inputs[", index, "].datatype is ",
                     Quote(input.datatype()), ", but must be one of ",
                     absl::StrJoin(kTypes, ", ", append));
    }
    const DataType type = *found;
    v1::Tensor& tensor = *run.add_inputs();
    tensor.set_name(input.name());
    tensor.set_dtype(ToProto(type));
    *tensor.mutable_shape() = input.shape();
    ASSIGN_OR_RETURN(std::string data, raw_count > 0
                                           ? request.raw_input_contents(index)
                                           : Packed(input.contents(), type));
    tensor.set_data(absl::Cord(std::move(data)));
  }
  return run;
}

absl::StatusOr<inference::ModelInferResponse> Encode(
    const inference::ModelInferRequest& request, const v1::RunResponse& run) {
  inference::ModelInferResponse response;
  response.set_model_name(request.model_name());
  response.set_model_version(kModelVersion);
  response.set_id(request.id());
  const auto add = [&](const v1::Tensor& tensor) {
    Describe(tensor, *response.add_outputs());
    absl::CopyCordToString(tensor.data(), response.add_raw_output_contents());
  };
  if (request.outputs().empty()) std::ranges::for_each(run.outputs(), add);
  std::set<std::string_view> seen;
  for (const auto& wanted : request.outputs()) {
    const auto found =
        std::ranges::find(run.outputs(), wanted.name(), &v1::Tensor::name);
    if (found == run.outputs().end() || !seen.insert(wanted.name()).second) {
      return Invalid("outputs has ", Quote(wanted.name()),
                     ", but may name only the model's outputs, each once");
    }
    add(*found);
  }
  return response;
}

inference::ModelMetadataResponse MetadataOf(const std::string& name,
                                            const Graph& graph,
                                            const v1::Graph& names) {
  return MetadataOf(name, TypesOf(graph), names);
}

inference::ModelConfigResponse ConfigOf(const std::string& name,
                                        const Graph& graph,
                                        const v1::Graph& names) {
  const ModelTypes types = TypesOf(graph);
  const auto metadata = MetadataOf(name, types, names);
  inference::ModelConfigResponse response;
  inference::ModelConfig& config = *response.mutable_config();
  config.set_name(name);
  config.set_platform(kPlatform);
  config.set_backend(kPlatform);
  config.set_max_batch_size(types.batchable ? kMaxBatchSize : 0);
  for (const auto& input : metadata.inputs()) {
    Configure(input, types.batchable, *config.add_input());
  }
  for (const auto& output : metadata.outputs()) {
    Configure(output, types.batchable, *config.add_output());
  }
  return response;
}

}  // namespace convd
