#include "server/rest/response_body.h"

#include <charconv>
#include <cmath>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "common/numbers.h"
#include "common/tensor.h"
#include "google/protobuf/json/json.h"
#include "nlohmann/json.hpp"
#include "server/inference/byte_strings.h"
#include "server/inference/datatypes.h"

namespace convd {
namespace {

std::string Quoted(std::string_view text) {
  return nlohmann::json(text).dump(-1, ' ', false,
                                   nlohmann::json::error_handler_t::replace);
}

bool IsBinary(const inference::ModelInferRequest& request, int output) {
  if (output < request.outputs_size()) {
    const auto& own = request.outputs(output).parameters();
    if (const auto found = own.find("binary_data"); found != own.end())
      return found->second.bool_param();
  }
  const auto found = request.parameters().find("binary_data_output");
  return found != request.parameters().end() && found->second.bool_param();
}

// With the fewest digits that give the element back.
void AppendReal(double number, DataType type, std::string& text) {
  if (std::isnan(number)) {
    text += "NaN";
  } else if (std::isinf(number)) {
    text += number < 0 ? "-Infinity" : "Infinity";
  } else {
    char digits[32];
    const auto printed = type == DataType::kFloat64
                             ? std::to_chars(digits, std::end(digits), number)
                             : std::to_chars(digits, std::end(digits),
                                             static_cast<float>(number));
    const std::string_view shortest(digits, printed.ptr);
    text += shortest;
    // Or else it would be read as an integer, and -0 would lose its sign.
    if (shortest.find_first_of(".e") == std::string_view::npos) text += ".0";
  }
}

void AppendElement(std::string_view data, DataType type, int64_t index,
                   std::string& text) {
  if (IsReal(type)) return AppendReal(NumberAt(data, type, index), type, text);
  const int64_t bits = IntegerAt(data, type, index);
  if (type == DataType::kBool) {
    text += bits != 0 ? "true" : "false";
  } else if (IsSigned(type)) {
    absl::StrAppend(&text, bits);
  } else {
    absl::StrAppend(&text, static_cast<uint64_t>(bits));
  }
}

void AppendData(const inference::TensorMetadata& tensor,
                const std::string& data, std::string& text) {
  const int64_t count =
      TensorDesc{.shape = {tensor.shape().begin(), tensor.shape().end()}}
          .elements();
  const std::optional<DataType> type = FindDatatype(tensor.datatype());
  if (!type) {
    const auto append = [](std::string* out, const absl::Cord& element) {
      *out += Quoted(std::string(element));
    };
    text +=
        absl::StrJoin(*SplitByteStrings(absl::Cord(data), count), ",", append);
    return;
  }
  for (int64_t index = 0; index < count; ++index) {
    if (index > 0) text += ',';
    AppendElement(data, *type, index, text);
  }
}

}  // namespace

ResponseBody EncodeBody(const inference::ModelInferRequest& request,
                        const inference::ModelInferResponse& response) {
  ResponseBody body;
  std::string& text = body.bytes;
  absl::StrAppend(&text, R"({"model_name":)", Quoted(response.model_name()),
                  R"(,"model_version":)", Quoted(response.model_version()));
  if (!response.id().empty())
    absl::StrAppend(&text, R"(,"id":)", Quoted(response.id()));
  text += R"(,"outputs":[)";
  for (int index = 0; index < response.outputs_size(); ++index) {
    const inference::TensorMetadata& tensor = response.outputs(index);
    const std::string& data = response.raw_output_contents(index);
    absl::StrAppend(&text, index > 0 ? "," : "", R"({"name":)",
                    Quoted(tensor.name()), R"(,"datatype":)",
                    Quoted(tensor.datatype()), R"(,"shape":[)",
                    absl::StrJoin(tensor.shape(), ","), "],");
    if (IsBinary(request, index)) {
      absl::StrAppend(&text, R"("parameters":{"binary_data_size":)",
                      data.size(), "}}");
    } else {
      text += R"("data":[)";
      AppendData(tensor, data, text);
      text += "]}";
    }
  }
  text += "]}";
  const size_t json_bytes = text.size();
  for (int index = 0; index < response.outputs_size(); ++index) {
    if (!IsBinary(request, index)) continue;
    body.json_bytes = json_bytes;
    text += response.raw_output_contents(index);
  }
  return body;
}

std::string ToJson(const google::protobuf::Message& message) {
  std::string text;
  google::protobuf::json::MessageToJsonString(
      message, &text,
      {.always_print_fields_with_no_presence = true,
       .preserve_proto_field_names = true,
       .unquote_int64_if_possible = true})
      .IgnoreError();  // Only a type of Any can fail.
  return text;
}

std::string ErrorJson(std::string_view message) {
  return absl::StrCat(R"({"error":)", Quoted(message), "}");
}

}  // namespace convd
