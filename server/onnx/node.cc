#include "server/onnx/node.h"

#include <algorithm>
#include <array>

#include "absl/strings/str_join.h"
#include "common/wire/descriptors.h"

namespace convd::importer {

Value Node::In(size_t input) const {
  return Has(input) ? *inputs[input] : w.Refuse("input ", input, " is missing");
}

std::vector<Value> Node::AllInputs() const {
  std::vector<Value> values = {In(0)};
  while (values.size() < inputs.size()) values.push_back(In(values.size()));
  return values;
}

const Attribute* Node::Read(std::string_view name) const {
  const auto found = attributes.find(name);
  if (found == attributes.end()) return nullptr;
  found->second.read = true;
  return &found->second;
}

void Node::Ignore(std::initializer_list<std::string_view> names) const {
  for (const std::string_view name : names) Read(name);
}

void Node::RefuseUnreadAttributes() const {
  // Before opset 6, this was a hint about reusing memory.
  if (opset < 6) Ignore({"consumed_inputs"});
  for (const auto& [name, attribute] : attributes) {
    if (!attribute.read) Unsupported("the attribute " + Quote(name));
  }
}

Scalars Node::List(std::string_view name, size_t input) const {
  constexpr int64_t kLongest = 1024;
  if (!Has(name) && !Has(input)) return {};
  if (Has(name) && Has(input)) {
    w.Refuse(name, " is given both as an attribute and as an input");
  }
  const Value value = Has(name) ? Read(name)->value : In(input);
  if (!value.host) {
    w.Fail(absl::UnimplementedError(absl::StrCat(
        name, " must be a constant or come from shapes, and not from data")));
    return {};
  }
  const int64_t count = value.host->desc.elements();
  if (count > kLongest) {
    w.Refuse(name, " has ", count, " values, but may have ", kLongest);
    return {};
  }
  Scalars list;
  for (int64_t i = 0; i < count; ++i) list.push_back(value.host->At(i));
  return list;
}

Shape Node::Ints(std::string_view name, size_t input) const {
  return w.Known(List(name, input));
}

int64_t Node::Int(std::string_view name, int64_t otherwise) const {
  return w.Known({Real(name, static_cast<double>(otherwise))})[0];
}

double Node::Real(std::string_view name, double otherwise, size_t input) const {
  const Scalars list = List(name, input);
  if (list.size() > 1) w.Refuse(name, " must be one number");
  w.Known(list);
  return list.empty() ? otherwise : list[0].number;
}

int Node::Choice(std::string_view name,
                 std::initializer_list<std::string_view> names) const {
  if (!Has(name)) return 0;
  const std::string& text = Read(name)->text;
  const auto* found = std::ranges::find(names, text);
  if (found != names.end()) return static_cast<int>(found - names.begin());
  w.Fail(absl::UnimplementedError(absl::StrCat(name, " is ", Quote(text),
                                               ", but must be one of ",
                                               absl::StrJoin(names, ", "))));
  return 0;
}

Value Node::Unsupported(std::string_view what) const {
  return w.Fail(
      absl::UnimplementedError(absl::StrCat(what, " is not supported")));
}

absl::StatusOr<DataType> TypeOf(int64_t onnx_type) {
  using enum DataType;
  constexpr std::array<std::optional<DataType>, 14> kTypes = {
      std::nullopt, kFloat32,     kUint8, kInt8,    kUint16,  kInt16,  kInt32,
      kInt64,       std::nullopt, kUint8, kFloat16, kFloat64, kUint32, kUint64};
  if (onnx_type >= 0 && onnx_type < std::ssize(kTypes) && kTypes[onnx_type]) {
    return *kTypes[onnx_type];
  }
  return absl::UnimplementedError(
      absl::StrCat("ONNX's element type ", onnx_type, " is not supported"));
}

}  // namespace convd::importer
