#include "graph/attributes.h"

#include <utility>

#include "absl/strings/str_join.h"
#include "common/invalid.h"
#include "common/quote.h"

namespace convd {

const Attribute* AttributeCodec::Take(std::string_view name) {
  const auto found = map_.find(name);
  if (found == map_.end()) return nullptr;
  taken_.insert(&found->second);
  return &found->second;
}

template <typename T>
void AttributeCodec::One(std::string_view name, T& field) {
  std::vector<T> list = {field};
  (*this)(name, list);
  if (list.size() != 1) return Fail(Invalid(name, " must be one number"));
  field = std::move(list[0]);
}

double AttributeCodec::Known(std::string_view name, const Scalar& x) {
  if (!x.known()) Fail(Invalid(name, " must not depend on an input's shape"));
  return x.number;
}

void AttributeCodec::operator()(std::string_view name, Shape& field) {
  if (!reads_) {
    if (!field.empty()) map_.emplace(name, field);
  } else if (const Attribute* attribute = Take(name)) {
    const auto* list = std::get_if<Shape>(attribute);
    if (list == nullptr) return Fail(Invalid(name, " must be of integers"));
    field = *list;
  }
}

void AttributeCodec::operator()(std::string_view name, Scalars& field) {
  if (!reads_) {
    if (!field.empty()) map_.emplace(name, field);
  } else if (const Attribute* attribute = Take(name)) {
    if (const auto* list = std::get_if<Scalars>(attribute)) {
      field = *list;
    } else if (const auto* integers = std::get_if<Shape>(attribute)) {
      field.assign(integers->begin(), integers->end());
    } else {
      Fail(Invalid(name, " must be of numbers"));
    }
  }
}

void AttributeCodec::operator()(std::string_view name, std::string& field) {
  if (!reads_) {
    if (!field.empty()) map_.emplace(name, field);
  } else if (const Attribute* attribute = Take(name)) {
    const auto* text = std::get_if<std::string>(attribute);
    if (text == nullptr) return Fail(Invalid(name, " must be text"));
    field = *text;
  }
}

void AttributeCodec::operator()(std::string_view name,
                                std::optional<ConstantTensor>& field) {
  if (!reads_) {
    if (field) map_.emplace(name, *field);
  } else if (const Attribute* attribute = Take(name)) {
    const auto* tensor = std::get_if<ConstantTensor>(attribute);
    if (tensor == nullptr) return Fail(Invalid(name, " must be a tensor"));
    field = *tensor;
  }
}

void AttributeCodec::operator()(std::string_view name, int64_t& field) {
  One(name, field);
}

void AttributeCodec::operator()(std::string_view name, Scalar& field) {
  One(name, field);
}

void AttributeCodec::operator()(std::string_view name, bool& field) {
  int64_t number = field ? 1 : 0;
  if (reads_ || field) One(name, number);
  field = number != 0;
}

void AttributeCodec::operator()(std::string_view name, int32_t& field) {
  int64_t wide = field;
  One(name, wide);
  if (!std::in_range<int32_t>(wide)) {
    Fail(Invalid(name, " is ", wide, ", which does not fit in 32 bits"));
  }
  field = static_cast<int32_t>(wide);
}

void AttributeCodec::operator()(std::string_view name,
                                std::optional<int64_t>& field) {
  if (reads_ && Has(name)) field = 0;
  if (field) One(name, *field);
}

void AttributeCodec::operator()(std::string_view name, double& field) {
  Scalar scalar = field;
  One(name, scalar);
  field = Known(name, scalar);
}

void AttributeCodec::operator()(std::string_view name, float& field) {
  double wide = field;
  (*this)(name, wide);
  field = static_cast<float>(wide);
}

void AttributeCodec::operator()(std::string_view name,
                                std::vector<float>& field) {
  Scalars list(field.begin(), field.end());
  (*this)(name, list);
  field.clear();
  for (const Scalar& x : list) {
    field.push_back(static_cast<float>(Known(name, x)));
  }
}

void AttributeCodec::operator()(std::string_view name, DataType& field) {
  std::array<std::string_view, kTypes.size()> names;
  std::ranges::transform(kTypes, names.begin(), &TypeTraits::name);
  field = kTypes[Choose(name, &TraitsOf(field) - kTypes.data(), names)].type;
}

size_t AttributeCodec::Choose(std::string_view name, size_t current,
                              std::span<const std::string_view> names) {
  std::string text(names[current]);
  (*this)(name, text);
  const auto found = std::ranges::find(names, text);
  if (found != names.end()) return found - names.begin();
  Fail(absl::UnimplementedError(absl::StrCat(name, " is ", Quote(text),
                                             ", but must be one of ",
                                             absl::StrJoin(names, ", "))));
  return current;
}

void AttributeCodec::Require(std::string_view name) {
  if (reads_ && !Has(name)) Fail(Invalid(name, " is not set"));
}

absl::Status AttributeCodec::Finish() const {
  if (!status_.ok()) return status_;
  for (const auto& [name, attribute] : map_) {
    if (taken_.contains(&attribute)) continue;
    return absl::UnimplementedError(
        absl::StrCat("the attribute ", Quote(name), " is not supported"));
  }
  return absl::OkStatus();
}

}  // namespace convd
