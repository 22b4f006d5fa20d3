#include "server/inference/messages.h"

#include <algorithm>
#include <utility>

#include "absl/strings/str_join.h"
#include "common/invalid.h"
#include "common/quote.h"
#include "common/status_macros.h"
#include "graph/proto/tensors.h"
#include "server/inference/byte_strings.h"
#include "server/inference/classification.h"
#include "server/inference/datatypes.h"

namespace convd {
namespace {

using Parameters =
    google::protobuf::Map<std::string, inference::InferParameter>;

// Each file takes some memory however short it is.
constexpr int64_t kMostPictures = 4096;

absl::Status CheckParameters(const Parameters& parameters) {
  for (const auto& [key, value] : parameters) {
    if (key.starts_with("shared_memory")) return NoSharedMemoryExtension();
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
      return Invalid("element ", bytes.size() / sizeof value,
                     " of contents does not fit its datatype");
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
    case DataType::kFloat64:
      return Packed<double>(all.fp64_contents());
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

// Null if there is none. An input with no name goes by order.
const TensorInterface* FindInput(const ModelInterface& interface,
                                 const std::string& name, size_t index) {
  const auto& inputs = interface.inputs;
  if (name.empty()) return index < inputs.size() ? &inputs[index] : nullptr;
  const auto found = std::ranges::find(inputs, name, &TensorInterface::name);
  return found == inputs.end() ? nullptr : &*found;
}

// `raw` is null if the input has its own contents.
absl::StatusOr<std::vector<absl::Cord>> TakeFiles(
    inference::InferInputTensor& input, std::string* raw) {
  const TensorDesc desc{.shape = {input.shape().begin(), input.shape().end()}};
  RETURN_IF_ERROR(ValidateTensor(desc, "input"));
  const int64_t count = desc.elements();
  if (count > kMostPictures) {
    return absl::ResourceExhaustedError(
        absl::StrCat("the input has ", count, " pictures, but the limit is ",
                     kMostPictures));
  }
  if (raw != nullptr)
    return SplitByteStrings(absl::Cord(std::move(*raw)), count);
  auto& given = *input.mutable_contents()->mutable_bytes_contents();
  if (given.size() != count)
    return Invalid("bytes_contents has ", given.size(),
                   " elements, but the shape has ", count);
  std::vector<absl::Cord> files;
  for (std::string& file : given) files.emplace_back(std::move(file));
  return files;
}

absl::Status AddInput(inference::InferInputTensor& input, std::string* raw,
                      const ModelInterface& interface, Inference& to) {
  RETURN_IF_ERROR(CheckParameters(input.parameters()));
  const int index = to.run.inputs_size();
  const TensorInterface* wanted = FindInput(interface, input.name(), index);
  v1::Tensor& tensor = *to.run.add_inputs();
  tensor.set_name(input.name());
  if (input.datatype() == kBytesDatatype) {
    if (wanted == nullptr || !wanted->picture) {
      return Invalid("inputs[", index,
                     "] is BYTES, which only an image input takes, and the "
                     "model has none named ",
                     Quote(input.name()));
    }
    ASSIGN_OR_RETURN(auto files, TakeFiles(input, raw));
    to.pictures.push_back({index, &*wanted->picture, std::move(files)});
    return absl::OkStatus();
  }
  const std::optional<DataType> type = FindDatatype(input.datatype());
  if (!type) return UnknownDatatype(index, input.datatype());
  Shape shape(input.shape().begin(), input.shape().end());
  if (wanted != nullptr && wanted->reshape) {
    if (!Fits(shape, wanted->desc.shape)) {
      return Invalid("inputs[", index, "].shape must be ",
                     ToString(wanted->desc.shape));
    }
    shape = Reshaped(shape, wanted->desc.shape, *wanted->reshape);
  }
  tensor.set_dtype(ToProto(*type));
  tensor.mutable_shape()->Assign(shape.begin(), shape.end());
  ASSIGN_OR_RETURN(std::string data, raw != nullptr
                                         ? std::move(*raw)
                                         : Packed(input.contents(), *type));
  tensor.set_data(absl::Cord(std::move(data)));
  return absl::OkStatus();
}

absl::StatusOr<int64_t> ClassesOf(const Parameters& parameters) {
  const auto found = parameters.find("classification");
  if (found == parameters.end()) return 0;
  const inference::InferParameter& count = found->second;
  if (count.has_uint64_param())
    return std::min<uint64_t>(count.uint64_param(), INT64_MAX);
  if (count.has_int64_param() && count.int64_param() >= 0)
    return count.int64_param();
  return Invalid("the parameter \"classification\" must be a count of classes");
}

absl::StatusOr<std::vector<Inference::Output>> WantedOutputs(
    const inference::ModelInferRequest& request,
    const ModelInterface& interface) {
  std::vector<Inference::Output> wanted;
  if (request.outputs().empty()) {
    ASSIGN_OR_RETURN(const int64_t classes, ClassesOf(request.parameters()));
    for (const TensorInterface& output : interface.outputs)
      wanted.push_back({&output, classes});
  }
  for (const auto& output : request.outputs()) {
    RETURN_IF_ERROR(CheckParameters(output.parameters()));
    const auto found = std::ranges::find(interface.outputs, output.name(),
                                         &TensorInterface::name);
    if (found == interface.outputs.end() ||
        std::ranges::count(wanted, &*found, &Inference::Output::tensor) > 0) {
      return Invalid("outputs has ", Quote(output.name()),
                     ", but may name only the model's outputs, each once");
    }
    ASSIGN_OR_RETURN(const int64_t classes, ClassesOf(output.parameters()));
    wanted.push_back({&*found, classes});
  }
  return wanted;
}

}  // namespace

absl::StatusOr<Inference> Decode(inference::ModelInferRequest& request,
                                 const ModelInterface& interface) {
  Inference result;
  ASSIGN_OR_RETURN(result.outputs, WantedOutputs(request, interface));
  if (request.inputs_size() != std::ssize(interface.inputs)) {
    return Invalid("inputs has ", request.inputs_size(),
                   " tensors, but the model takes ", interface.inputs.size());
  }
  const int raw_count = request.raw_input_contents_size();
  for (int index = 0; index < request.inputs_size(); ++index) {
    inference::InferInputTensor& input = *request.mutable_inputs(index);
    if (raw_count > 0 &&
        (raw_count != request.inputs_size() || input.has_contents())) {
      return Invalid("raw_input_contents has ", raw_count,
                     " entries, but must stand in for the contents of all ",
                     request.inputs_size(), " inputs or of none");
    }
    std::string* raw =
        raw_count > 0 ? request.mutable_raw_input_contents(index) : nullptr;
    RETURN_IF_ERROR(AddInput(input, raw, interface, result));
    input.set_allocated_contents(nullptr);  // It would wait with the call.
  }
  return result;
}

absl::Status Encode(const std::vector<Inference::Output>& wanted,
                    bool has_batch_axis, const v1::RunResponse& run,
                    inference::ModelInferResponse& response) {
  for (const auto& [output, class_count] : wanted) {
    const v1::Tensor& tensor =
        *std::ranges::find(run.outputs(), output->name, &v1::Tensor::name);
    TensorDesc desc{*FindType(&TypeTraits::api_number, int{tensor.dtype()}),
                    {tensor.shape().begin(), tensor.shape().end()}};
    if (output->reshape) {
      if (!Fits(desc.shape, *output->reshape)) {
        return Invalid("the output ", Quote(output->name), " is ",
                       ToString(desc.shape),
                       ", but its reshape in config.pbtxt is ",
                       ToString(*output->reshape));
      }
      desc.shape = Reshaped(desc.shape, *output->reshape, output->desc.shape);
    }
    inference::TensorMetadata& metadata = *response.add_outputs();
    std::string& contents = *response.add_raw_output_contents();
    metadata.set_name(output->name);
    metadata.set_datatype(DatatypeOf(desc.type));
    absl::CopyCordToString(tensor.data(), &contents);
    if (class_count > 0) {
      ASSIGN_OR_RETURN(Classes classes, Classify(desc, contents, has_batch_axis,
                                                 class_count, output->labels));
      metadata.set_datatype(kBytesDatatype);
      desc.shape = std::move(classes.shape);
      contents = std::move(classes.contents);
    }
    metadata.mutable_shape()->Assign(desc.shape.begin(), desc.shape.end());
  }
  return absl::OkStatus();
}

absl::Status UnknownDatatype(int input_index, const std::string& datatype) {
  const auto append = [](std::string* out, const TypeTraits& row) {
    *out += DatatypeOf(row.type);
  };
  return Invalid("inputs[", input_index, "].datatype is ", Quote(datatype),
                 ", but must be one of ", absl::StrJoin(kTypes, ", ", append),
                 ", ", kBytesDatatype);
}

absl::Status NoSharedMemoryExtension() {
  return absl::UnimplementedError(
      "Triton's shared memory is not supported: send the tensors in the "
      "request, "
      "or use one of convd's own clients, which share memory by themselves");
}

}  // namespace convd
