// Turns JPEG and PNG files into a model's input.
#ifndef CONVD_SERVER_RUN_PICTURE_READER_H_
#define CONVD_SERVER_RUN_PICTURE_READER_H_

#include <memory>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "absl/strings/cord.h"
#include "common/lru_map.h"
#include "common/mutex.h"
#include "common/worker_pool.h"
#include "server/models/picture_input.h"
#include "server/run/handlers.h"

namespace convd {

struct PictureBatch {
  v1::Tensor tensor;         // With one sample for each file.
  double queue_seconds = 0;  // The longest that a file waited for a thread.
};

// A pool of threads decodes the files, side by side. Each picture then goes
// through a small model of its own on the device, which resizes and crops it.
// The results all have one size, so the run that they feed can join any batch.
//
// A call holds one place in the queue throughout, which grows by the size of
// each picture before that is decoded. Thread-safe.
class PictureReader {
 public:
  PictureReader(Handlers& handlers, unsigned threads)
      : handlers_(handlers), decoders_(threads) {}

  // Has the engines compile what `input` needs, and waits for them.
  absl::Status Warm(const PictureInput& input);

  // It never waits. `owner` is as for Admission, and `files` is not empty.
  absl::Status Read(const std::string& owner, const PictureInput& input,
                    std::vector<absl::Cord> files, Call<PictureBatch> call);

 private:
  class Job;

  absl::StatusOr<ModelPtr> ResizerFor(const PictureInput& input);
  // An error means that the job has yet to be given a result for the file.
  absl::Status ReadOne(const std::shared_ptr<Job>& job, size_t index,
                       absl::Cord file);

  Handlers& handlers_;
  Mutex mutex_;
  LruMap<ModelPtr> resizers_ ABSL_GUARDED_BY(mutex_);
  WorkerPool decoders_;  // Last, so that its threads end first.
};

}  // namespace convd

#endif  // CONVD_SERVER_RUN_PICTURE_READER_H_
