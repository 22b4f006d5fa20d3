#include "server/run/run_upload.h"

#include <chrono>

#include "absl/strings/str_cat.h"
#include "server/base/seconds.h"

namespace convd {

absl::Status RunUpload::Append(size_t index, const absl::Cord& data) {
  if (index >= places_.size()) {
    return absl::InvalidArgumentError(absl::StrCat("chunk.index is ", index,
                                                   ", but head has ",
                                                   places_.size(), " inputs"));
  }
  const auto& [region, whole] = run_.inputs[places_[index]];
  int64_t& filled = filled_[index];
  const auto bytes = static_cast<int64_t>(data.size());
  if (filled + bytes > whole.length()) {
    return WrongLength(index, filled + bytes);
  }
  ipc::v1::Extent part;
  part.set_offset(whole.offset() + filled);
  part.set_length(bytes);
  const auto start = std::chrono::steady_clock::now();
  region->memory()->Write(part, data);
  run_.copy_seconds += SecondsSince(start);
  filled += bytes;
  return absl::OkStatus();
}

absl::StatusOr<QueuedRun> RunUpload::Finish() && {
  for (size_t index = 0; index < places_.size(); ++index) {
    if (filled_[index] != run_.inputs[places_[index]].extent.length()) {
      return WrongLength(index, filled_[index]);
    }
  }
  return std::move(run_);
}

absl::Status RunUpload::WrongLength(size_t index, int64_t bytes) const {
  const TensorDesc& desc = run_.signature->inputs[places_[index]];
  return absl::InvalidArgumentError(absl::StrCat(
      "the chunks of inputs[", index, "] have ", bytes, " bytes, but its type ",
      "and shape ", ToString(desc.shape), " need ", desc.bytes()));
}

}  // namespace convd
