// Turns JPEG and PNG files into a model's input.
#ifndef CONVD_SERVER_RUN_PICTURE_READER_H_
#define CONVD_SERVER_RUN_PICTURE_READER_H_

#include <map>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "absl/status/statusor.h"
#include "absl/strings/cord.h"
#include "common/mutex.h"
#include "common/worker_pool.h"
#include "pictures/picture.h"
#include "server/models/picture_input.h"
#include "server/run/handlers.h"

namespace convd {

struct PictureBatch {
  v1::Tensor tensor;         // With one sample for each file.
  double queue_seconds = 0;  // The longest that a file waited for a thread.
};

// A pool of threads decodes the files, side by side and into pinned memory. The
// pictures then go through a small model that resizes and crops them, in
// batches of mixed sizes: resize_plan.h says how. The results all have one
// size, so the run that they feed can join any batch.
//
// A call holds one place in the queue throughout, which grows by the size of
// each picture before that is decoded. Thread-safe.
class PictureReader {
 public:
  PictureReader(Handlers& handlers, unsigned threads);

  // Has the engines compile what `input` needs, and waits for them.
  absl::Status Warm(const PictureInput& input);

  // It never waits. `owner` is as for Admission, and `files` is not empty.
  absl::Status Read(const std::string& owner, const PictureInput& input,
                    std::vector<absl::Cord> files, Call<PictureBatch> call);

 private:
  class Job;

  absl::StatusOr<ModelPtr> ResizerFor(Layout layout);
  // An error means that the job has yet to be given a result for the file.
  absl::Status ReadOne(const std::shared_ptr<Job>& job, size_t index,
                       absl::Cord file);
  absl::Status DecodeAndResize(const std::shared_ptr<Job>& job, size_t index,
                               std::string_view file,
                               const PictureOptions& options);

  Handlers& handlers_;
  // One for each input of a resizer, so that a batch is uploaded in few pieces.
  Staging row_bands_;
  Staging column_bands_;
  Staging canvases_;
  Mutex mutex_;
  std::map<Layout, ModelPtr> resizers_ ABSL_GUARDED_BY(mutex_);
  WorkerPool decoders_;  // Last, so that its threads end first.
};

}  // namespace convd

#endif  // CONVD_SERVER_RUN_PICTURE_READER_H_
