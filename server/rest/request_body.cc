#include "server/rest/request_body.h"

#include <algorithm>
#include <cmath>
#include <string_view>
#include <utility>

#include "common/invalid.h"
#include "common/numbers.h"
#include "common/status_macros.h"
#include "pictures/picture.h"
#include "server/inference/byte_strings.h"
#include "server/inference/datatypes.h"
#include "server/inference/messages.h"
#include "server/rest/json_reader.h"

namespace convd {
namespace {

using nlohmann::json;
using Parameters =
    google::protobuf::Map<std::string, inference::InferParameter>;

// Null if it is absent, or if `object` is no object.
const json& Member(const json& object, const char* key) {
  static const json kAbsent;
  const auto found = object.find(key);
  return found == object.end() ? kAbsent : *found;
}

absl::StatusOr<std::string> TextOf(const json& object, const char* key,
                                   const std::string& where) {
  const json& value = Member(object, key);
  if (!value.is_string()) return Invalid(where, key, " must be a string");
  return value.get<std::string>();
}

bool IsInt64(const json& value) {
  return value.is_number_unsigned() ? value.get<uint64_t>() <= INT64_MAX
                                    : value.is_number_integer();
}

absl::Status ReadParameters(const json& object, const std::string& where,
                            Parameters& parameters) {
  const json& given = Member(object, "parameters");
  if (!given.is_null() && !given.is_object())
    return Invalid(where, "parameters must be an object");
  for (const auto& [key, value] : given.items()) {
    // No parameter of another type has a meaning here.
    inference::InferParameter& parameter = parameters[key];
    if (value.is_boolean()) parameter.set_bool_param(value.get<bool>());
    if (IsInt64(value)) parameter.set_int64_param(value.get<int64_t>());
  }
  return absl::OkStatus();
}

// False if `type` cannot hold the element.
bool SetElement(const JsonData& data, size_t index, DataType type,
                std::string& bytes) {
  const double number = data.numbers[index];
  if (IsReal(type)) {
    SetNumber(bytes, type, index, number);
    return true;
  }
  if (const auto exact = data.exact.find(index); exact != data.exact.end()) {
    SetInteger(bytes, type, index, static_cast<int64_t>(exact->second));
    return SizeOf(type) == 8 &&
           (number < 0 ? IsSigned(type)
                       : !IsSigned(type) || exact->second <= INT64_MAX);
  }
  const auto [least, most] =
      type == DataType::kBool ? std::pair(0.0, 1.0) : RangeOf(type);
  // Past 2^53, a number with a fraction or an exponent has lost digits.
  if (number != std::trunc(number) || number < least || number > most ||
      std::abs(number) >= 0x1p53)
    return false;
  SetInteger(bytes, type, index, static_cast<int64_t>(number));
  return true;
}

absl::StatusOr<std::string> Pack(JsonData data,
                                 const inference::InferInputTensor& input,
                                 int index) {
  if (input.datatype() == kBytesDatatype) {
    if (!data.numbers.empty())
      return Invalid("inputs[", index, "].data must have strings in base64");
    return std::move(data.files);
  }
  const std::optional<DataType> type = FindDatatype(input.datatype());
  if (!type) return UnknownDatatype(index, input.datatype());
  double count = 1;
  for (const int64_t size : input.shape()) count *= static_cast<double>(size);
  if (!data.files.empty() ||
      count != static_cast<double>(data.numbers.size())) {
    return Invalid("inputs[", index, "].data must have the ", count,
                   " numbers of its shape, but has ", data.numbers.size(),
                   data.files.empty() ? "" : " and strings");
  }
  std::string bytes(data.numbers.size() * SizeOf(*type), '\0');
  for (size_t element = 0; element < data.numbers.size(); ++element) {
    if (!SetElement(data, element, *type, bytes)) {
      return Invalid("element ", element, " of inputs[", index,
                     "].data does not fit ", input.datatype());
    }
  }
  return bytes;
}

// Hands out the parts of the body's binary data, in order.
class BinaryData {
 public:
  explicit BinaryData(std::string bytes) : bytes_(std::move(bytes)) {}

  size_t left() const { return bytes_.size() - used_; }

  absl::StatusOr<std::string> Take(const inference::InferParameter& size,
                                   const std::string& where) {
    const int64_t count = size.has_int64_param() ? size.int64_param() : -1;
    if (count < 0 || std::cmp_greater(count, left())) {
      return Invalid(
          where, "parameters.binary_data_size must be a count of at most the ",
          left(), " bytes that are left after Inference-Header-Content-Length");
    }
    if (std::cmp_equal(count, bytes_.size())) return std::exchange(bytes_, {});
    return bytes_.substr(std::exchange(used_, used_ + count), count);
  }

 private:
  std::string bytes_;
  size_t used_ = 0;
};

absl::Status AddInput(const json& given, JsonRequest& parsed,
                      BinaryData& binary,
                      inference::ModelInferRequest& request) {
  const int index = request.inputs_size();
  const std::string where = absl::StrCat("inputs[", index, "].");
  inference::InferInputTensor& input = *request.add_inputs();
  ASSIGN_OR_RETURN(*input.mutable_name(), TextOf(given, "name", where));
  ASSIGN_OR_RETURN(*input.mutable_datatype(), TextOf(given, "datatype", where));
  const json& shape = Member(given, "shape");
  if (!shape.is_array() || !std::ranges::all_of(shape, IsInt64))
    return Invalid(where, "shape must be a list of integers");
  for (const json& size : shape) input.add_shape(size.get<int64_t>());
  RETURN_IF_ERROR(ReadParameters(given, where, *input.mutable_parameters()));
  if (input.parameters().contains("shared_memory_region"))
    return NoSharedMemoryExtension();

  const auto size = input.parameters().find("binary_data_size");
  const bool is_binary = size != input.parameters().end();
  if (is_binary == parsed.data.contains(index)) {
    return Invalid(where,
                   "data must be a list, or else be left out for "
                   "parameters.binary_data_size");
  }
  ASSIGN_OR_RETURN(*request.add_raw_input_contents(),
                   is_binary
                       ? binary.Take(size->second, where)
                       : Pack(std::move(parsed.data[index]), input, index));
  return absl::OkStatus();
}

inference::ModelInferRequest RequestFor(std::string_view picture) {
  inference::ModelInferRequest request;
  inference::InferInputTensor& input = *request.add_inputs();
  input.set_datatype(kBytesDatatype);
  input.add_shape(1);
  AppendByteString(picture, *request.add_raw_input_contents());
  return request;
}

}  // namespace

absl::StatusOr<inference::ModelInferRequest> DecodeBody(InferBody body) {
  if (body.binary.empty() && IsPicture(body.json)) return RequestFor(body.json);
  if (body.json.empty() && !body.binary.empty()) {
    if (IsPicture(body.binary)) return RequestFor(body.binary);
    return absl::UnimplementedError(
        "a body with no JSON must be a JPEG or a PNG: for a tensor, put JSON "
        "with its shape in front");
  }
  ASSIGN_OR_RETURN(JsonRequest parsed, ReadJsonRequest(body.json));
  const json& inputs = Member(parsed.tree, "inputs");
  const json& outputs = Member(parsed.tree, "outputs");
  if (!inputs.is_array())
    return Invalid("the body must be an object with a list \"inputs\"");
  if (!outputs.is_array() && !outputs.is_null())
    return Invalid("outputs must be a list");

  inference::ModelInferRequest request;
  if (!Member(parsed.tree, "id").is_null()) {
    ASSIGN_OR_RETURN(*request.mutable_id(), TextOf(parsed.tree, "id", ""));
  }
  RETURN_IF_ERROR(
      ReadParameters(parsed.tree, "", *request.mutable_parameters()));
  BinaryData binary(std::move(body.binary));
  for (const json& input : inputs)
    RETURN_IF_ERROR(AddInput(input, parsed, binary, request));
  if (binary.left() > 0)
    return Invalid("the body has ", binary.left(),
                   " bytes more than its inputs' binary_data_size");
  for (const json& given : outputs) {
    const std::string where =
        absl::StrCat("outputs[", request.outputs_size(), "].");
    inference::InferRequestedOutputTensor& output = *request.add_outputs();
    ASSIGN_OR_RETURN(*output.mutable_name(), TextOf(given, "name", where));
    RETURN_IF_ERROR(ReadParameters(given, where, *output.mutable_parameters()));
  }
  return request;
}

}  // namespace convd
