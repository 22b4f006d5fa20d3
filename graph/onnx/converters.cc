// Every ONNX operator that is supported, and what to do about the others.
#include <algorithm>

#include "absl/strings/str_join.h"
#include "graph/onnx/import.h"
#include "graph/onnx/onnx_node.h"

namespace convd {
namespace importer {
namespace {

struct Kind {
  std::string_view name;  // For the table in the docs.
  std::span<const Converter> (*converters)();
};

constexpr auto kKinds = std::to_array<Kind>({
    {"Layers and pools", LayerConverters},
    {"Attention", AttentionConverters},
    {"Recurrent layers", RecurrentConverters},
    {"Contraction", EinsumConverters},
    {"Arithmetic, activations and norms", MathConverters},
    {"Comparisons and logic", LogicConverters},
    {"Reductions", ReductionConverters},
    {"Shapes and rearranging", ShapeConverters},
    {"Indexing and sorting", IndexingConverters},
    {"Padding and resampling", ResampleConverters},
    {"Windows", WindowConverters},
    {"Fourier transforms", FourierConverters},
    {"Detection", DetectionConverters},
    {"Quantization", QuantizationConverters},
    {"Control flow and sequences", ControlConverters},
    {"By ONNX's own definitions", DefinedConverters},
});

}  // namespace

const Converter* FindConverter(std::string_view type) {
  for (const Kind& kind : kKinds) {
    const std::span<const Converter> list = kind.converters();
    const auto found = std::ranges::find(list, type, &Converter::type);
    if (found != list.end()) return &*found;
  }
  return nullptr;
}

absl::Status UnsupportedOperator(std::string_view type) {
  std::string_view advice =
      "write that step with the operators of `convd check --operators`, or cut "
      "the model before it";
  if (type.find('.') != std::string_view::npos) {
    advice =
        "export with ONNX's own operators, and before any optimizer fuses them";
  } else if (type == "Scan" || type == "SequenceMap") {
    advice = "export by tracing, which unrolls a loop of a fixed length";
  } else if (type.starts_with("Random") || type == "Bernoulli" ||
             type == "Multinomial") {
    advice = "draw the random numbers in the caller, and make them an input";
  }
  return absl::UnimplementedError(
      absl::StrCat("convd does not support this operator; ", advice));
}

}  // namespace importer

std::string OnnxOperatorTable() {
  std::string table = "| Kind | Operators |\n|---|---|\n";
  for (const importer::Kind& kind : importer::kKinds) {
    std::vector<std::string_view> types;
    for (const importer::Converter& converter : kind.converters())
      types.push_back(converter.type);
    std::ranges::sort(types);
    absl::StrAppend(&table, "| ", kind.name, " | ", absl::StrJoin(types, ", "),
                    " |\n");
  }
  return table;
}

}  // namespace convd
