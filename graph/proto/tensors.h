// Between the API's tensors and their descriptors.
#ifndef CONVD_GRAPH_PROTO_TENSORS_H_
#define CONVD_GRAPH_PROTO_TENSORS_H_

#include <string>
#include <string_view>

#include "absl/status/statusor.h"
#include "absl/strings/cord.h"
#include "common/layer.h"
#include "common/tensor.h"
#include "convd/v1/model.pb.h"

namespace convd {

// These validate, and start their errors with `field`. They read no data.
absl::StatusOr<TensorDesc> FromProto(const v1::Tensor& tensor,
                                     std::string_view field);
absl::StatusOr<Layout> FromProto(v1::Layout layout, std::string_view field);

// An error unless `data` has the length that `desc` gives it.
absl::Status CheckDataLength(const absl::Cord& data, const TensorDesc& desc,
                             std::string_view field);

inline v1::DataType ToProto(DataType type) {
  return static_cast<v1::DataType>(TraitsOf(type).api_number);
}
v1::Tensor ToProto(const TensorDesc& desc);

// The error for a number that an enum of the API does not have.
absl::Status UnknownValue(std::string_view field, int number);

// What the names of an enum's values start with, such as "LAYOUT_".
std::string_view PrefixOf(const google::protobuf::EnumDescriptor& type);

}  // namespace convd

#endif  // CONVD_GRAPH_PROTO_TENSORS_H_
