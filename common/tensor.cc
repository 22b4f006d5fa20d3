#include "common/tensor.h"

#include <functional>
#include <numeric>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"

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

absl::Status ValidateTensor(const TensorDesc& tensor, std::string_view field) {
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
  if (elements > kMaxTensorElements) {
    return absl::ResourceExhaustedError(absl::StrCat(
        field, ".shape is ", ToString(tensor.shape),
        ", which passes the limit of ", kMaxTensorElements, " elements"));
  }
  return absl::OkStatus();
}

}  // namespace convd
