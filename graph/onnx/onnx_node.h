// One ONNX node, as the functions that convert operators see it.
#ifndef CONVD_GRAPH_ONNX_ONNX_NODE_H_
#define CONVD_GRAPH_ONNX_ONNX_NODE_H_

#include <map>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "graph/onnx/builder.h"

namespace onnx {
class GraphProto;
}  // namespace onnx

namespace convd::importer {

struct OnnxAttribute {
  Tensor value;      // Numbers are a host tensor too.
  std::string text;  // Several are joined with commas.
  const onnx::GraphProto* graph = nullptr;
  mutable bool read = false;
};

// What is missing or of the wrong kind is an error in `g`, and gives a default.
//
// Nothing is ignored in silence: the importer refuses a node that has an
// attribute which its converter did not read, or an output which it did not
// set.
struct OnnxNode {
  // Converters that serve several operators ask this.
  bool Is(std::string_view name) const { return type == name; }

  bool Has(size_t input) const {
    return input < inputs.size() && inputs[input].has_value();
  }
  bool Has(std::string_view name) const { return attributes.contains(name); }
  // Whether anything may read that output.
  bool IsRead(size_t output) const {
    return output < read_outputs.size() && read_outputs[output];
  }
  Tensor In(size_t input) const;
  std::vector<Tensor> AllInputs() const;

  // Null if it is absent. This and the getters below mark it as read.
  const OnnxAttribute* Read(std::string_view name) const;
  // Accepts attributes that cannot change the result. The caller says why.
  void Ignore(std::initializer_list<std::string_view> names) const;

  // The attribute, or else the input that later opsets have in its place. Empty
  // if there is neither. Integers that come from data end a stage.
  Scalars List(std::string_view name, size_t input = kNoInput) const;
  // The same, of what may come from shapes but not from data.
  Scalars HostList(std::string_view name, size_t input = kNoInput) const;
  Scalar One(std::string_view name, size_t input) const;  // It must be there.
  Shape Ints(std::string_view name, size_t input = kNoInput) const;
  // Ints("axes", input), or else the first `count` axes.
  Shape AxesOr(size_t input, size_t count) const;
  int64_t Int(std::string_view name, int64_t otherwise) const;
  double Real(std::string_view name, double otherwise,
              size_t input = kNoInput) const;
  // The place of the attribute's text among `names`. The first is the default.
  int Choice(std::string_view name,
             std::span<const std::string_view> names) const;
  int Choice(std::string_view name,
             std::initializer_list<std::string_view> names) const {
    return Choice(name, std::span(names));
  }
  // The same for a table of Named values.
  template <typename Enum, size_t kCount>
  Enum Choice(std::string_view name,
              const std::array<Named<Enum>, kCount>& table) const {
    std::array<std::string_view, kCount> names;
    std::ranges::transform(table, names.begin(), &Named<Enum>::name);
    return table[Choice(name, names)].value;
  }

  Tensor Unsupported(std::string_view what) const;
  // For the importer, after the converter.
  void RefuseUnreadAttributes() const;

  static constexpr size_t kNoInput = -1;

  GraphBuilder& g;
  std::string_view type;
  int64_t opset = 0;
  bool fast_math = false;
  bool compute_float16 = false;
  std::vector<std::optional<Tensor>> inputs;
  std::map<std::string, OnnxAttribute, std::less<>> attributes;
  // A converter returns the first, and sets those others that it can give.
  std::vector<std::optional<Tensor>> outputs;
  // The other outputs do not change the first, so one that is not set is an
  // error only where it is used.
  bool outputs_are_independent = false;
  std::vector<bool> read_outputs;

  // Converts the node by ONNX's definition of its operator, and sets `outputs`.
  std::function<Tensor()> expand;
  // Converts a graph that one of its attributes holds, and gives its outputs.
  std::function<std::vector<Tensor>(const onnx::GraphProto& graph,
                                    const std::vector<Tensor>& inputs)>
      branch;
};

struct Converter {
  std::string_view type;  // After its domain, unless that is ONNX's own.
  Tensor (*convert)(OnnxNode& node);
};

// Null for an operator that is not supported.
const Converter* FindConverter(std::string_view type);
absl::Status UnsupportedOperator(std::string_view type);  // With what to do.

// For an operator that has the inputs and the attributes of ONNX's, and one
// output. `type` is its kType.
Tensor ConvertAlike(const OnnxNode& node, std::string_view type);
template <OperatorStruct T>
Tensor Alike(OnnxNode& node) {
  return ConvertAlike(node, T::kType);
}

std::span<const Converter> AttentionConverters();
std::span<const Converter> ControlConverters();
std::span<const Converter> DefinedConverters();
std::span<const Converter> DetectionConverters();
std::span<const Converter> EinsumConverters();
std::span<const Converter> FourierConverters();
std::span<const Converter> IndexingConverters();
std::span<const Converter> LayerConverters();
std::span<const Converter> LogicConverters();
std::span<const Converter> MathConverters();
std::span<const Converter> QuantizationConverters();
std::span<const Converter> RecurrentConverters();
std::span<const Converter> ReductionConverters();
std::span<const Converter> ResampleConverters();
std::span<const Converter> ShapeConverters();
std::span<const Converter> WindowConverters();

// From ONNX's number for an element type. bfloat16 is taken as float32.
absl::StatusOr<DataType> TypeOfOnnx(int64_t onnx_type);
inline constexpr int kOnnxFloat = 1;

}  // namespace convd::importer

#endif  // CONVD_GRAPH_ONNX_ONNX_NODE_H_
