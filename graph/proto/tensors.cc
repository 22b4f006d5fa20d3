#include "graph/proto/tensors.h"

#include <utility>

#include "absl/strings/strip.h"
#include "common/invalid.h"
#include "common/status_macros.h"

namespace convd {

absl::StatusOr<TensorDesc> FromProto(const v1::Tensor& tensor,
                                     std::string_view field) {
  if (tensor.dtype() == v1::DATA_TYPE_UNSPECIFIED) {
    return Invalid(field, ".dtype is not set");
  }
  const auto type = FindType(&TypeTraits::api_number, int{tensor.dtype()});
  if (!type) return UnknownValue(absl::StrCat(field, ".dtype"), tensor.dtype());
  TensorDesc desc{*type, {tensor.shape().begin(), tensor.shape().end()}};
  RETURN_IF_ERROR(ValidateTensor(desc, field));
  return desc;
}

absl::StatusOr<Layout> FromProto(v1::Layout layout, std::string_view field) {
  if (!v1::Layout_IsValid(layout)) return UnknownValue(field, layout);
  return layout == v1::LAYOUT_NHWC ? Layout::kNhwc : Layout::kNchw;
}

absl::Status CheckDataLength(const absl::Cord& data, const TensorDesc& desc,
                             std::string_view field) {
  if (std::cmp_equal(data.size(), desc.bytes())) return absl::OkStatus();
  return Invalid(field, ".data has ", data.size(), " bytes, but ",
                 Name(desc.type), " ", ToString(desc.shape), " needs ",
                 desc.bytes());
}

v1::Tensor ToProto(const TensorDesc& desc) {
  v1::Tensor tensor;
  tensor.set_dtype(ToProto(desc.type));
  tensor.mutable_shape()->Assign(desc.shape.begin(), desc.shape.end());
  return tensor;
}

absl::Status UnknownValue(std::string_view field, int number) {
  return Invalid(field, " is ", number, ", which is no known value");
}

std::string_view PrefixOf(const google::protobuf::EnumDescriptor& type) {
  return absl::StripSuffix(type.value(0)->name(), "UNSPECIFIED");
}

}  // namespace convd
