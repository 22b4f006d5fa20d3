#include "engine/source/source.h"

#include <algorithm>
#include <array>
#include <bit>
#include <string_view>

#include "absl/log/check.h"
#include "absl/strings/ascii.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "common/activation.h"
#include "graph/ops/elementwise.h"
#include "graph/ops/pad.h"
#include "shaders/embedded.h"

namespace convd {
namespace {

// By words / 2.
constexpr std::array<std::string_view, 3> kWordTypes = {"uint", "uvec2",
                                                        "uvec4"};
constexpr std::array<std::string_view, 3> kFloatTypes = {"float", "vec2",
                                                         "vec4"};

std::string_view TypeOf(const LocalArray& array) {
  if (array.is_double) return "double2";
  return (array.is_uint ? kWordTypes : kFloatTypes)[array.words / 2];
}

// A macro for each row of a table: its name in capitals, and its number.
void DefineRows(std::string& text, std::string_view prefix, const auto& table,
                auto number) {
  for (const auto& row : table) {
    absl::StrAppend(&text, "#define ", prefix, absl::AsciiStrToUpper(row.name),
                    " ", static_cast<int>(row.*number), "\n");
  }
}

// What every kernel knows of the host's tables.
std::string Codes() {
  std::string text;
  DefineRows(text, "", kTypes, &TypeTraits::type);
  DefineRows(text, "ACTIVATION_", kActivations, &ActivationTraits::value);
  DefineRows(text, "ELEMENTWISE_", op::kFunctions, &op::FunctionTraits::value);
  DefineRows(text, "PAD_", op::kPadModes, &Named<op::PadMode>::value);
  // Two bits for each type, with the binary logarithm of its bytes, and one
  // bit.
  static_assert(kTypes.size() < 16);
  int size_shifts = 0;
  int signed_types = 0;
  for (const TypeTraits& row : kTypes) {
    const int code = static_cast<int>(row.type);
    size_shifts |= std::countr_zero(static_cast<unsigned>(row.bytes))
                   << (2 * code);
    signed_types |= (IsSigned(row.type) ? 1 : 0) << code;
  }
  return absl::StrCat(text, "#define SIZE_SHIFTS ", size_shifts,
                      "\n#define SIGNED_TYPES ", signed_types, "\n");
}

std::string Macros(const Dispatch& dispatch) {
  std::string text =
      absl::StrCat("#define GROUP_SIZE ", dispatch.group_size, "\n");
  int slot = 1;  // After first_group.
  for (const Parameter& parameter : dispatch.parameters) {
    const auto word = [&](int64_t value) {
      return parameter.fixed ? absl::StrCat("(", value, ")")
                             : absl::StrCat("ARGUMENT(", slot++, ")");
    };
    absl::StrAppend(
        &text, "#define ", parameter.name, " ",
        parameter.kind == Parameter::Kind::kFloat ? "INT_AS_FLOAT" : "", "(",
        word(parameter.value), ")\n");
    if (parameter.kind == Parameter::Kind::kDivisor) {
      const Reciprocal reciprocal = ReciprocalOf(parameter.value);
      absl::StrAppend(&text, "#define BY_", parameter.name, " ",
                      word(reciprocal.multiplier));
      absl::StrAppend(&text, ", ", word(reciprocal.shift), "\n");
    }
  }
  return absl::StrCat(text, "#define ARGUMENT_COUNT ", slot, "\n");
}

struct Frame {
  std::string head;
  std::string tail;
};

// OpenCL C has no globals, so CONTEXT hands every function what GLSL shares.
Frame OpenClFrame(const Dispatch& dispatch) {
  std::string buffers;
  std::string arrays;
  std::string declarations;
  std::string names;
  for (const Binding& binding : dispatch.bindings) {
    absl::StrAppend(&buffers, "global ", binding.writes ? "" : "const ",
                    kWordTypes[binding.words / 2], "* restrict ", binding.name,
                    ", ");
    absl::StrAppend(&names, binding.name, ", ");
  }
  for (const LocalArray& array : dispatch.locals) {
    const std::string_view type = TypeOf(array);
    absl::StrAppend(&arrays, "local ", type, "* ", array.name, ", ");
    absl::StrAppend(&declarations, "  local ", type, " ", array.name, "[",
                    array.count, "];\n");
    absl::StrAppend(&names, array.name, ", ");
  }
  return {
      .head = absl::StrCat(
          "typedef struct { int word[ARGUMENT_COUNT]; } Arguments;\n",
          "#define CONTEXT ", buffers, arrays, "const Arguments arguments\n",
          "#define PASS ", names, "arguments\n"),
      .tail = absl::StrCat(
          "kernel __attribute__((reqd_work_group_size(GROUP_SIZE, 1, 1)))\n",
          "void entry(", buffers, "const Arguments arguments) {\n",
          declarations, "  Main(PASS);\n}\n")};
}

Frame GlesFrame(const Dispatch& dispatch) {
  std::string head = absl::StrCat(
      "layout(local_size_x = ", dispatch.group_size, ") in;\n",
      "layout(location = 0) uniform int arguments[ARGUMENT_COUNT];\n");
  int index = 0;
  for (const Binding& binding : dispatch.bindings) {
    absl::StrAppendFormat(&head,
                          "layout(std430, binding = %d) restrict %sbuffer "
                          "Block%d { %s %s[]; };\n",
                          index, binding.writes ? "" : "readonly ", index,
                          kWordTypes[binding.words / 2], binding.name);
    ++index;
  }
  for (const LocalArray& array : dispatch.locals) {
    absl::StrAppend(&head, "shared ", TypeOf(array), " ", array.name, "[",
                    array.count, "];\n");
  }
  return {.head = head, .tail = "void main() { Main(PASS); }\n"};
}

}  // namespace

std::string_view ShaderText(std::string_view path) {
  const auto files = EmbeddedFiles();
  const auto file = std::ranges::find(files, path, &EmbeddedFile::path);
  CHECK(file != files.end()) << path << " is not embedded";
  return file->text;
}

std::string KernelSource(const Dispatch& dispatch, Backend backend) {
  const bool opencl = backend == Backend::kOpenCl;
  const Frame frame = opencl ? OpenClFrame(dispatch) : GlesFrame(dispatch);
  std::string text = absl::StrCat(
      opencl ? "" : "#version 310 es\n",
      ShaderText(opencl ? "dialect/opencl.h" : "dialect/gles.h"), Codes(),
      Macros(dispatch), frame.head, ShaderText("dialect/common.h"));
  for (const std::string_view file : dispatch.files) text += ShaderText(file);
  return text + frame.tail;
}

// Planning asks for it several times for each step, so it prints little.
std::string KernelKey(const Dispatch& dispatch) {
  std::string key;
  key.reserve(1024);
  for (const std::string_view file : dispatch.files) key.append(file) += ' ';
  absl::StrAppend(&key, dispatch.group_size);
  for (const Parameter& parameter : dispatch.parameters) {
    key += " ~/"[static_cast<int>(parameter.kind)];
    key += parameter.name;
    if (parameter.fixed) absl::StrAppend(&key, "=", parameter.value);
  }
  for (const Binding& binding : dispatch.bindings) {
    absl::StrAppend(&key, binding.writes ? ">" : "<", binding.name, ":",
                    binding.words);
  }
  for (const LocalArray& array : dispatch.locals)
    absl::StrAppend(&key, ";", TypeOf(array), " ", array.name, ":",
                    array.count);
  return key;
}

std::string AllKernelText() {
  std::string text = Codes();
  for (const EmbeddedFile& file : EmbeddedFiles()) text += file.text;
  return text;
}

}  // namespace convd
