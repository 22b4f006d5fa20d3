#include "common/tensor.h"

#include <algorithm>
#include <functional>
#include <numeric>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "common/value_limit.h"

namespace convd {

std::string ToString(const Shape& shape) {
  return absl::StrCat("[", absl::StrJoin(shape, ", "), "]");
}

int64_t TensorDesc::elements() const {
  return std::reduce(shape.begin(), shape.end(), int64_t{1},
                     std::multiplies<>());
}

std::string KeyOf(std::span<const TensorDesc> tensors) {
  std::string key;
  for (const TensorDesc& tensor : tensors) {
    absl::StrAppend(&key, Name(tensor.type), ToString(tensor.shape));
  }
  return key;
}

namespace {

absl::Status Validate(const TensorDesc& tensor, std::string_view field,
                      int64_t most_elements) {
  if (tensor.shape.size() > kMaxRank) {
    return absl::InvalidArgumentError(
        absl::StrCat(field, ".shape has ", tensor.shape.size(),
                     " axes, but at most ", kMaxRank, " are allowed"));
  }
  double elements = 1;  // Exact where it matters, and cannot overflow.
  for (const int64_t size : tensor.shape) {
    if (size < 1) {
      return absl::InvalidArgumentError(
          absl::StrCat(field, ".shape is ", ToString(tensor.shape),
                       ", but every size must be at least 1"));
    }
    elements *= static_cast<double>(size);
  }
  if (elements > static_cast<double>(most_elements)) {
    return absl::ResourceExhaustedError(absl::StrCat(
        field, ".shape is ", ToString(tensor.shape),
        ", which passes the limit of ", most_elements, " elements"));
  }
  return absl::OkStatus();
}

}  // namespace

absl::Status ValidateTensor(const TensorDesc& tensor, std::string_view field) {
  return Validate(tensor, field, kMaxTensorElements);
}

absl::Status ValidateValue(const TensorDesc& tensor, std::string_view field) {
  const bool has_long_axis = std::ranges::any_of(
      tensor.shape, [](int64_t size) { return size > kMaxTensorElements; });
  return Validate(tensor, field,
                  has_long_axis ? kMaxTensorElements : kMaxValueElements);
}

}  // namespace convd
