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

namespace convd::importer {

struct OnnxAttribute {
  Tensor value;  // Numbers are a host tensor too.
  std::string text;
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
  Tensor In(size_t input) const;
  std::vector<Tensor> AllInputs() const;

  // Null if it is absent. This and the getters below mark it as read.
  const OnnxAttribute* Read(std::string_view name) const;
  // Accepts attributes that cannot change the result. The caller says why.
  void Ignore(std::initializer_list<std::string_view> names) const;

  // The attribute, or else the input that later opsets have in its place. Empty
  // if there is neither.
  Scalars List(std::string_view name, size_t input = kNoInput) const;
  Shape Ints(std::string_view name, size_t input = kNoInput) const;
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
};

struct Converter {
  std::string_view type;
  Tensor (*convert)(OnnxNode& node);
  bool constants_only = false;  // It takes constants and shapes, but no data.
};

// For an operator that has the inputs and the attributes of ONNX's, and one
// output. `type` is its kType.
Tensor ConvertAlike(const OnnxNode& node, std::string_view type);
template <OperatorStruct T>
Tensor Alike(OnnxNode& node) {
  return ConvertAlike(node, T::kType);
}

std::span<const Converter> AttentionConverters();
std::span<const Converter> LayerConverters();
std::span<const Converter> MathConverters();
std::span<const Converter> ShapeConverters();

// From ONNX's number for an element type.
absl::StatusOr<DataType> TypeOfOnnx(int64_t onnx_type);
inline constexpr int kOnnxFloat = 1;

}  // namespace convd::importer

#endif  // CONVD_GRAPH_ONNX_ONNX_NODE_H_
