#include "graph/onnx/onnx_node.h"

#include <algorithm>
#include <array>

#include "absl/strings/str_join.h"
#include "common/quote.h"

namespace convd::importer {

Tensor OnnxNode::In(size_t input) const {
  if (!Has(input)) return g.Refuse("input ", input, " is missing");
  return inputs[input]->items ? Unsupported("a sequence as its input")
                              : *inputs[input];
}

std::vector<Tensor> OnnxNode::AllInputs() const {
  std::vector<Tensor> values = {In(0)};
  while (values.size() < inputs.size()) values.push_back(In(values.size()));
  return values;
}

const OnnxAttribute* OnnxNode::Read(std::string_view name) const {
  const auto found = attributes.find(name);
  if (found == attributes.end()) return nullptr;
  found->second.read = true;
  return &found->second;
}

void OnnxNode::Ignore(std::initializer_list<std::string_view> names) const {
  for (const std::string_view name : names) Read(name);
}

void OnnxNode::RefuseUnreadAttributes() const {
  // Before opset 6, this was a hint about reusing memory.
  if (opset < 6) Ignore({"consumed_inputs"});
  for (const auto& [name, attribute] : attributes) {
    if (!attribute.read) Unsupported("the attribute " + Quote(name));
  }
}

Scalars OnnxNode::List(std::string_view name, size_t input) const {
  const bool is_data = !Has(name) && Has(input) && In(input).value != nullptr;
  return is_data && !IsReal(In(input).type) ? g.ReadBack(In(input))
                                            : HostList(name, input);
}

Scalar OnnxNode::One(std::string_view name, size_t input) const {
  const Scalars list = List(name, input);
  if (list.size() == 1) return list[0];
  g.Refuse(name, " must be one number");
  return 1;
}

Shape OnnxNode::AxesOr(size_t input, size_t count) const {
  Shape axes = Ints("axes", input);
  if (axes.empty()) {
    while (axes.size() < count) axes.push_back(std::ssize(axes));
  }
  return axes;
}

Scalars OnnxNode::HostList(std::string_view name, size_t input) const {
  constexpr int64_t kLongest = 1024;
  if (!Has(name) && !Has(input)) return {};
  if (Has(name) && Has(input)) {
    g.Refuse(name, " is given both as an attribute and as an input");
  }
  const Tensor value = Has(name) ? Read(name)->value : In(input);
  if (!value.host) {
    g.Fail(absl::UnimplementedError(
        absl::StrCat(name,
                     " must be a constant or come from shapes, and not from "
                     "data; fix its value when you export")));
    return {};
  }
  const int64_t count = value.host->desc.elements();
  if (count > kLongest) {
    g.Refuse(name, " has ", count, " values, but may have ", kLongest);
    return {};
  }
  Scalars list;
  for (int64_t i = 0; i < count; ++i) list.push_back(value.host->At(i));
  return list;
}

Shape OnnxNode::Ints(std::string_view name, size_t input) const {
  return g.Known(HostList(name, input));
}

int64_t OnnxNode::Int(std::string_view name, int64_t otherwise) const {
  return g.Known({Real(name, static_cast<double>(otherwise))})[0];
}

double OnnxNode::Real(std::string_view name, double otherwise,
                      size_t input) const {
  const Scalars list = HostList(name, input);
  if (list.size() > 1) g.Refuse(name, " must be one number");
  g.Known(list);
  return list.empty() ? otherwise : list[0].number;
}

int OnnxNode::Choice(std::string_view name,
                     std::span<const std::string_view> names) const {
  if (!Has(name)) return 0;
  const std::string& text = Read(name)->text;
  // Some converters write empty text for the default.
  const auto& numbers = Read(name)->value.host;
  if (text.empty() && numbers && numbers->size() == 0) return 0;
  const auto found = std::ranges::find(names, text);
  if (found != names.end()) return static_cast<int>(found - names.begin());
  g.Fail(absl::UnimplementedError(absl::StrCat(name, " is ", Quote(text),
                                               ", but must be one of ",
                                               absl::StrJoin(names, ", "))));
  return 0;
}

Tensor OnnxNode::Unsupported(std::string_view what) const {
  return g.Fail(
      absl::UnimplementedError(absl::StrCat(what, " is not supported")));
}

Tensor ConvertAlike(const OnnxNode& node, std::string_view type) {
  AttributeMap attributes;
  for (const auto& [name, attribute] : node.attributes) {
    if (!attribute.value.host) {
      attributes[name] = node.Read(name)->text;
    } else if (IsReal(attribute.value.type)) {
      attributes[name] = node.List(name);
    } else {
      attributes[name] = node.Ints(name);
    }
  }
  const auto op = Operator::FromAttributes(type, std::move(attributes));
  return op.ok() ? node.g.Apply(*op, node.AllInputs())
                 : node.g.Fail(op.status());
}

absl::StatusOr<DataType> TypeOfOnnx(int64_t onnx_type) {
  constexpr int kBfloat16 = 16;
  if (onnx_type == kBfloat16) return DataType::kFloat32;
  if (const auto type = FindType(&TypeTraits::onnx_number, onnx_type))
    return *type;
  return absl::UnimplementedError(absl::StrCat(
      "ONNX's element type ", onnx_type,
      " is not supported; export with 8-bit integers or wider types"));
}

}  // namespace convd::importer
