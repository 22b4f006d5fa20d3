#include "server/cli/run.h"

#include <algorithm>
#include <filesystem>
#include <utility>

#include "absl/strings/match.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_split.h"
#include "common/invalid.h"
#include "common/numbers.h"
#include "common/quote.h"
#include "common/read_file.h"
#include "inference/inference.pb.h"
#include "pictures/picture.h"
#include "server/cli/npy.h"
#include "server/cli/output.h"
#include "server/cli/remote.h"
#include "server/inference/byte_strings.h"
#include "server/inference/datatypes.h"
#include "server/rest/response_body.h"

namespace convd {
namespace {

using inference::ModelInferResponse;
using Names = std::vector<std::string>;

Names NamesOf(
    const google::protobuf::RepeatedPtrField<inference::TensorMetadata>&
        tensors) {
  Names names;
  for (const inference::TensorMetadata& tensor : tensors)
    names.push_back(tensor.name());
  return names;
}

// The tensor that argument `index` means, by its place in `names`, and its
// file.
absl::StatusOr<std::pair<int, std::string>> FileFor(
    const std::vector<std::string>& arguments, int index, const Names& names) {
  const std::string& argument = arguments[index];
  for (int place = 0; place < std::ssize(names); ++place) {
    if (argument.starts_with(names[place] + "=")) {
      return std::pair{place, argument.substr(names[place].size() + 1)};
    }
  }
  if (index < std::ssize(names)) return std::pair{index, argument};
  return Invalid(Quote(argument), " is one file too many for ",
                 Quote(absl::StrJoin(names, ", ")));
}

// Other programs would take NPY bytes in "out.png" for a damaged image.
absl::Status CheckOutputName(const std::string& path) {
  const std::string extension = std::filesystem::path(path).extension();
  if (extension.empty() || absl::EqualsIgnoreCase(extension, ".npy")) {
    return absl::OkStatus();
  }
  return Invalid("--output is ", Quote(path),
                 ", but `convd run` writes only NumPy's format: end the name "
                 "with .npy");
}

absl::Status AddInput(const std::string& name, const std::string& path,
                      inference::ModelInferRequest& request) {
  ASSIGN_OR_RETURN(const std::string file, ReadFile(path));
  inference::InferInputTensor& input = *request.add_inputs();
  input.set_name(name);
  if (IsPicture(file)) {
    input.set_datatype(kBytesDatatype);
    input.add_shape(1);
    AppendByteString(file, *request.add_raw_input_contents());
    return absl::OkStatus();
  }
  absl::StatusOr<Array> array = ParseNpy(file);
  if (!array.ok())
    return Invalid(Quote(path), ": ", array.status().message(),
                   "; an input is .npy, JPEG or PNG");
  input.set_datatype(DatatypeOf(array->desc.type));
  input.mutable_shape()->Assign(array->desc.shape.begin(),
                                array->desc.shape.end());
  request.add_raw_input_contents(std::move(array->data));
  return absl::OkStatus();
}

// The type of classes, which are BYTES, means nothing.
TensorDesc DescOf(const inference::TensorMetadata& tensor) {
  return {FindDatatype(tensor.datatype()).value_or(DataType::kUint8),
          {tensor.shape().begin(), tensor.shape().end()}};
}

void PrintValues(const ModelInferResponse& response) {
  constexpr int64_t kShown = 6;
  std::vector<TableRow> rows = {{"OUTPUT", "TYPE", "VALUES"}};
  for (int index = 0; index < response.outputs_size(); ++index) {
    const TensorDesc desc = DescOf(response.outputs(index));
    std::string values;
    for (int64_t i = 0; i < std::min(desc.elements(), kShown); ++i) {
      absl::StrAppend(
          &values, NumberAt(response.raw_output_contents(index), desc.type, i),
          " ");
    }
    rows.push_back({response.outputs(index).name(), Text(desc),
                    desc.elements() > kShown ? values + "..." : values});
  }
  PrintTable(std::move(rows));
}

absl::Status PrintClasses(const ModelInferResponse& response) {
  std::vector<TableRow> rows = {{"OUTPUT", "VALUE", "CLASS", "LABEL"}};
  for (int index = 0; index < response.outputs_size(); ++index) {
    const TensorDesc desc = DescOf(response.outputs(index));
    ASSIGN_OR_RETURN(
        const auto classes,
        SplitByteStrings(absl::Cord(response.raw_output_contents(index)),
                         desc.elements()));
    for (int64_t place = 0; place < std::ssize(classes); ++place) {
      TableRow row =
          absl::StrSplit(std::string(classes[place]), absl::MaxSplits(':', 2));
      const bool has_several_samples = std::ssize(classes) > desc.shape.back();
      row.insert(row.begin(), response.outputs(index).name());
      if (has_several_samples)
        absl::StrAppend(&row[0], "[", place / desc.shape.back(), "]");
      rows.push_back(std::move(row));
    }
  }
  PrintTable(std::move(rows));
  return absl::OkStatus();
}

absl::Status RunWith(client::Connection& connection,
                     const RunFilesOptions& options) {
  inference::ModelRequest model;
  model.set_name(options.model);
  ASSIGN_OR_RETURN(const auto metadata,
                   AskKServe<inference::ModelMetadataResponse>(
                       connection, "ModelMetadata", model));
  const Names inputs = NamesOf(metadata.inputs());
  const Names outputs = NamesOf(metadata.outputs());
  std::vector<std::pair<int, std::string>> output_files;
  for (int index = 0; index < std::ssize(options.outputs); ++index) {
    ASSIGN_OR_RETURN(output_files.emplace_back(),
                     FileFor(options.outputs, index, outputs));
    RETURN_IF_ERROR(CheckOutputName(output_files.back().second));
  }
  inference::ModelInferRequest request;
  request.set_model_name(options.model);
  for (int index = 0; index < std::ssize(options.inputs); ++index) {
    ASSIGN_OR_RETURN(const auto file, FileFor(options.inputs, index, inputs));
    RETURN_IF_ERROR(AddInput(inputs[file.first], file.second, request));
  }
  // By name, since the model may be replaced in the meantime.
  for (const std::string& name : outputs) {
    inference::InferRequestedOutputTensor& output = *request.add_outputs();
    output.set_name(name);
    if (options.top > 0)
      (*output.mutable_parameters())["classification"].set_int64_param(
          options.top);
  }
  ASSIGN_OR_RETURN(const auto response, AskKServe<ModelInferResponse>(
                                            connection, "ModelInfer", request));
  for (const auto& [output, path] : output_files) {
    RETURN_IF_ERROR(WriteFile(
        path, {absl::Cord(NpyHeader(DescOf(response.outputs(output)))),
               absl::Cord(response.raw_output_contents(output))}));
  }
  if (options.remote.json)
    return PrintLine(EncodeBody(request, response).bytes);
  if (options.top > 0) return PrintClasses(response);
  PrintValues(response);
  return absl::OkStatus();
}

}  // namespace

absl::Status RunFiles(const RunFilesOptions& options) {
  return WithConnection(options.remote, [&](client::Connection& connection) {
    return RunWith(connection, options);
  });
}

}  // namespace convd
