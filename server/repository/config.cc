#include "server/repository/config.h"

#include <algorithm>
#include <array>
#include <filesystem>
#include <utility>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/str_replace.h"
#include "absl/strings/str_split.h"
#include "common/invalid.h"
#include "common/quote.h"
#include "common/status_macros.h"
#include "google/protobuf/io/tokenizer.h"
#include "google/protobuf/io/zero_copy_stream_impl_lite.h"
#include "google/protobuf/text_format.h"
#include "utf8_validity.h"

namespace convd {
namespace {

using inference::ModelConfig;

constexpr int kDeepestNesting = 32;

struct Remark {
  std::string_view field;
  std::string_view text;
};

constexpr auto kWithoutEffect = std::to_array<Remark>({
    {"dynamic_batching",
     "requests are joined as the load demands, and never wait for a timer"},
    {"instance_group", "every device of --device runs every model"},
    {"metric_tags", "a model's metrics have its name and its version"},
    {"model_metrics", "every histogram has the same buckets"},
    {"model_operations", "no library of operators is loaded"},
    {"model_warmup",
     "every model is warmed, and the parameter \"tune\" tunes shapes"},
    {"optimization",
     "convd has kernels of its own, and the parameter \"float16\" lowers their "
     "precision"},
    {"response_cache", "every request is computed"},
    {"runtime", "convd has no backends"},
});

constexpr auto kUnsupported = std::to_array<Remark>({
    {"batch_input", "send that tensor as an input"},
    {"batch_output", "give each output a batch axis"},
    {"cc_model_filenames",
     "name one file for all devices in default_model_filename"},
    {"ensemble_scheduling",
     "merge the steps into one ONNX file, or use the image_* parameters to "
     "prepare pictures"},
    {"model_repository_agents",
     "check or decrypt the files before they enter the folder"},
    {"sequence_batching", "pass the state as inputs and outputs"},
});

absl::Status Unsupported(std::string_view what, std::string_view instead) {
  return absl::UnimplementedError(
      absl::StrCat(what, " is not supported: ", instead));
}

// A comment ends only at a line feed, so it would swallow a file that has none.
std::string WithLineFeeds(std::string_view text) {
  return absl::StrReplaceAll(text, {{"\r\n", "\n"}, {"\r", "\n"}});
}

// Keeps the first error. The parser only warns of a field that it does not
// know, which is an error unless it lies within an Unread.
class FirstError final : public google::protobuf::io::ErrorCollector {
 public:
  void RecordError(int line, int column, std::string_view message) override {
    constexpr size_t kLongest = 300;
    status_.Update(Invalid(
        "line ", line + 1, ", column ", column + 1, ": ",
        absl::StrReplaceAll(message.substr(0, kLongest), {{"\n", " "}})));
  }
  void RecordWarning(int line, int column, std::string_view message) override {
    if (!absl::StrContains(message, "\"inference.Unread\""))
      RecordError(line, column, message);
  }
  const absl::Status& status() const { return status_; }

 private:
  absl::Status status_;
};

// The colon in `step: [{...}]` is optional, but the parser needs it to skip a
// field that it does not know. Tokens keep their lines and, given a space for
// the colon, their columns.
std::string WithColonsBeforeLists(const std::string& text, FirstError& error) {
  using google::protobuf::io::Tokenizer;
  google::protobuf::io::ArrayInputStream stream(text.data(),
                                                static_cast<int>(text.size()));
  Tokenizer tokens(&stream, &error);
  tokens.set_comment_style(Tokenizer::SH_COMMENT_STYLE);
  tokens.set_allow_f_after_float(true);
  std::string result;
  while (tokens.Next()) {
    const Tokenizer::Token& previous = tokens.previous();
    const Tokenizer::Token& token = tokens.current();
    const bool needs_colon =
        token.text == "[" && previous.type == Tokenizer::TYPE_IDENTIFIER;
    if (needs_colon) result += ':';
    result.append(token.line - previous.line, '\n');
    const int end = token.line == previous.line
                        ? previous.end_column + (needs_colon ? 1 : 0)
                        : 0;
    result.append(std::max(token.column - end, 0), ' ');
    result += token.text;
  }
  return result;
}

absl::StatusOr<ModelConfig> ParseText(std::string_view text) {
  FirstError error;
  const std::string lines = WithColonsBeforeLists(WithLineFeeds(text), error);
  RETURN_IF_ERROR(error.status());
  google::protobuf::TextFormat::Parser parser;
  parser.RecordErrorsTo(&error);
  parser.AllowUnknownField(true);
  parser.SetRecursionLimit(kDeepestNesting);
  ModelConfig config;
  const bool parsed = parser.ParseFromString(lines, &config);
  RETURN_IF_ERROR(error.status());
  // Only the binary parser checks that strings are UTF-8, as replies need.
  if (!parsed || !config.ParseFromString(config.SerializeAsString())) {
    return Invalid("it is not UTF-8 in Protobuf's text format");
  }
  return config;
}

bool Has(const ModelConfig& config, const Remark& remark) {
  const auto* field = ModelConfig::descriptor()->FindFieldByName(remark.field);
  const auto* reflection = ModelConfig::GetReflection();
  return field->is_repeated() ? reflection->FieldSize(config, field) > 0
                              : reflection->HasField(config, field);
}

absl::Status CheckStaysInside(std::string_view field, const std::string& name) {
  const std::filesystem::path path(name);
  if (path.is_relative() && !absl::StrContains(name, '\0') &&
      std::count(path.begin(), path.end(), "..") == 0) {
    return absl::OkStatus();
  }
  return Invalid(field, " is ", Quote(name),
                 ", but must lie within the model's folder");
}

// `tensor` is a ModelInput or a ModelOutput.
absl::Status CheckIsPlain(const auto& tensor) {
  if (!tensor.is_shape_tensor() && !tensor.is_non_linear_format_io())
    return absl::OkStatus();
  return Unsupported("is_shape_tensor or is_non_linear_format_io",
                     "they are for TensorRT's plans, so remove them");
}

absl::Status CheckSupported(const ModelConfig& config) {
  for (const Remark& remark : kUnsupported) {
    if (Has(config, remark)) return Unsupported(remark.field, remark.text);
  }
  for (const std::string& runner : {config.platform(), config.backend()}) {
    if (runner.empty() || runner.starts_with("onnxruntime") ||
        runner == "convd")
      continue;
    return Unsupported("the platform or backend " + Quote(runner),
                       "export the model to ONNX");
  }
  if (config.model_transaction_policy().decoupled()) {
    return Unsupported("decoupled", "each request gets one reply");
  }
  for (const inference::ModelInput& input : config.input()) {
    RETURN_IF_ERROR(CheckIsPlain(input));
    if (input.optional())
      return Unsupported("an optional input", "send every input");
    if (input.allow_ragged_batch())
      return Unsupported("allow_ragged_batch", "give the input a batch axis");
  }
  for (const inference::ModelOutput& output : config.output()) {
    RETURN_IF_ERROR(CheckIsPlain(output));
    RETURN_IF_ERROR(
        CheckStaysInside("label_filename", output.label_filename()));
  }
  if (config.max_batch_size() < 0) return Invalid("max_batch_size is negative");
  return CheckStaysInside("default_model_filename",
                          config.default_model_filename());
}

}  // namespace

std::map<std::string, std::string> ParametersOf(const ModelConfig& config) {
  std::map<std::string, std::string> parameters;
  for (const auto& [key, value] : config.parameters())
    parameters[key] = value.string_value();
  return parameters;
}

absl::StatusOr<Config> ParseConfig(std::string_view text) {
  Config config;
  ASSIGN_OR_RETURN(config.message, ParseText(text));
  RETURN_IF_ERROR(CheckSupported(config.message));
  ASSIGN_OR_RETURN(config.parameters,
                   ParseParameters(ParametersOf(config.message)));
  for (const Remark& remark : kWithoutEffect) {
    if (Has(config.message, remark))
      config.notes.push_back(
          absl::StrCat(remark.field, " has no effect: ", remark.text));
  }
  for (const std::string& key : config.parameters.foreign_keys) {
    config.notes.push_back(
        absl::StrCat("the parameter ", Quote(key), " has no effect"));
  }
  return config;
}

absl::StatusOr<std::set<int64_t>> ChooseVersions(const Config& config,
                                                 std::set<int64_t> present) {
  if (present.empty())
    return Invalid("it has no folder for a version, such as 1/");
  const inference::ModelVersionPolicy& policy = config.message.version_policy();
  if (policy.has_specific()) {
    const auto& wanted = policy.specific().versions();
    for (const int64_t version : wanted) {
      if (!present.contains(version))
        return Invalid("version_policy names version ", version,
                       ", which has no folder");
    }
    present = {wanted.begin(), wanted.end()};
  } else if (!policy.has_all()) {
    const size_t count =
        policy.has_latest() ? policy.latest().num_versions() : 1;
    while (present.size() > count) present.erase(present.begin());
  }
  if (present.empty()) return Invalid("version_policy chooses no version");
  return present;
}

absl::StatusOr<std::vector<std::string>> ParseLabels(std::string_view text) {
  const std::string lines = WithLineFeeds(text);
  std::vector<std::string> labels;
  for (const std::string_view line :
       absl::StrSplit(absl::StripTrailingAsciiWhitespace(lines), '\n')) {
    labels.emplace_back(absl::StripAsciiWhitespace(line));
    if (!utf8_range::IsStructurallyValid(line))
      return Invalid("line ", labels.size(), " is not UTF-8");
  }
  return labels;
}

}  // namespace convd
