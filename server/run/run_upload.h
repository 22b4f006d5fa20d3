// An admitted run whose inputs are arriving in chunks.
#ifndef CONVD_SERVER_RUN_RUN_UPLOAD_H_
#define CONVD_SERVER_RUN_RUN_UPLOAD_H_

#include <cstddef>
#include <cstdint>
#include <utility>
#include <vector>

#include "absl/status/statusor.h"
#include "absl/strings/cord.h"
#include "server/run/batcher.h"

namespace convd {

class RunUpload {
 public:
  // `run.inputs` are yet to be written, in a region that nobody else has.
  // `places` says which of them each of the caller's indices means.
  RunUpload(QueuedRun run, std::vector<size_t> places)
      : run_(std::move(run)),
        places_(std::move(places)),
        filled_(places_.size()) {}

  // Copies `data` to pinned memory, and keeps no reference to it.
  absl::Status Append(size_t index, const absl::Cord& data);

  // Refuses inputs that are not whole: the rest holds another request's bytes.
  absl::StatusOr<QueuedRun> Finish() &&;

 private:
  absl::Status WrongLength(size_t index, int64_t bytes) const;

  QueuedRun run_;
  std::vector<size_t> places_;
  std::vector<int64_t> filled_;
};

}  // namespace convd

#endif  // CONVD_SERVER_RUN_RUN_UPLOAD_H_
