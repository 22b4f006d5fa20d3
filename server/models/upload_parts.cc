#include "server/models/upload_parts.h"

#include <algorithm>
#include <utility>

#include "common/invalid.h"
#include "common/status_macros.h"
#include "graph/proto/tensors.h"

namespace convd {

absl::Status UploadParts::Expect(std::string field, TensorDesc desc,
                                 absl::Cord data) {
  if (!data.empty()) RETURN_IF_ERROR(CheckDataLength(data, desc, field));
  bytes_ += desc.bytes();
  parts_.push_back({std::move(field), std::move(desc), std::move(data)});
  return absl::OkStatus();
}

absl::Status UploadParts::Append(absl::Cord chunk) {
  while (!chunk.empty()) {
    if (filling_ == parts_.size()) {
      return Invalid("chunk goes past the ", bytes_,
                     " bytes of the model's constants");
    }
    Part& part = parts_[filling_];
    const size_t missing = part.desc.bytes() - part.data.size();
    const size_t taken = std::min(missing, chunk.size());
    part.data.Append(chunk.Subcord(0, taken));
    chunk.RemovePrefix(taken);
    if (taken == missing) ++filling_;
  }
  return absl::OkStatus();
}

absl::StatusOr<std::vector<absl::Cord>> UploadParts::Take() && {
  std::vector<absl::Cord> data;
  for (Part& part : parts_) {
    RETURN_IF_ERROR(CheckDataLength(part.data, part.desc, part.field));
    data.push_back(std::exchange(part.data, {}));
  }
  return data;
}

}  // namespace convd
