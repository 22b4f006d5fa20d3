#include "server/run/picture_reader.h"

#include <algorithm>
#include <chrono>
#include <optional>
#include <thread>
#include <utility>

#include "common/invalid.h"
#include "common/status_macros.h"
#include "graph/proto/tensors.h"
#include "pictures/picture.h"
#include "server/base/seconds.h"
#include "server/run/resize_plan.h"

namespace convd {
namespace {

// Room for the bands of a batch or so.
constexpr int64_t kBandRegionBytes = 256 << 10;
constexpr std::string_view kPixelsFlag = "--max-picture-pixels";

absl::StatusOr<v1::Tensor> Joined(std::vector<v1::Tensor> samples) {
  v1::Tensor batch = samples[0];
  absl::Cord data;
  for (const v1::Tensor& sample : samples) {
    if (!std::ranges::equal(sample.shape(), batch.shape())) {
      return Invalid(
          "the pictures of one request differ in size, and the model "
          "fixes none: send them one at a time");
    }
    data.Append(sample.data());
  }
  batch.set_shape(0, std::ssize(samples));
  batch.set_data(data);
  return batch;
}

absl::Cord ViewOf(const std::vector<float>& values) {
  return absl::MakeCordFromExternal(
      {reinterpret_cast<const char*>(values.data()),
       sizeof(float) * values.size()},
      [] {});
}

}  // namespace

// The files of one call. It ends the call when each of them has a result.
class PictureReader::Job {
 public:
  Job(const PictureInput& input, size_t count, Admission::Ticket ticket,
      int64_t bytes, Call<PictureBatch> call)
      : input(input),
        call(std::move(call)),
        ticket_(std::move(ticket)),
        bytes_(bytes),
        samples_(count),
        missing_(count) {}

  // A file's turn has come. An error means that it need not be decoded.
  absl::Status Begin() {
    if (call.cancelled && call.cancelled->fired())
      return absl::CancelledError("the request was cancelled");
    const MutexLock lock(mutex_);
    queue_seconds_ = SecondsSince(start_);
    return status_;
  }

  // Counts more memory, and gives the place that has it.
  absl::StatusOr<Admission::Ticket> Reserve(Admission& admission,
                                            int64_t bytes) {
    const MutexLock lock(mutex_);
    bytes_ += bytes;
    RETURN_IF_ERROR(admission.Grow(ticket_, bytes_));
    return ticket_;
  }

  void Deliver(size_t index, absl::StatusOr<v1::Tensor> sample) {
    MutexLock lock(mutex_);
    if (sample.ok()) {
      samples_[index] = *std::move(sample);
    } else if (samples_.size() > 1 &&
               absl::IsInvalidArgument(sample.status())) {
      status_.Update(
          Invalid("picture ", index, ": ", sample.status().message()));
    } else {
      status_.Update(sample.status());
    }
    if (--missing_ > 0) return;
    ticket_.reset();  // The run that follows needs a place.
    absl::StatusOr<v1::Tensor> tensor =
        status_.ok() ? Joined(std::move(samples_)) : status_;
    const double waited = queue_seconds_;
    lock.unlock();
    if (!tensor.ok()) return call.done(tensor.status());
    call.done(PictureBatch{*std::move(tensor), waited});
  }

  const PictureInput input;
  const Call<PictureBatch> call;

 private:
  const std::chrono::steady_clock::time_point start_ =
      std::chrono::steady_clock::now();
  Mutex mutex_;
  Admission::Ticket ticket_ ABSL_GUARDED_BY(mutex_);
  int64_t bytes_ ABSL_GUARDED_BY(mutex_);
  std::vector<v1::Tensor> samples_ ABSL_GUARDED_BY(mutex_);
  size_t missing_ ABSL_GUARDED_BY(mutex_);
  absl::Status status_ ABSL_GUARDED_BY(mutex_);
  double queue_seconds_ ABSL_GUARDED_BY(mutex_) = 0;
};

PictureReader::PictureReader(Handlers& handlers, unsigned threads)
    : handlers_(handlers),
      row_bands_(handlers.runs().NewStaging(kBandRegionBytes)),
      column_bands_(handlers.runs().NewStaging(kBandRegionBytes)),
      canvases_(handlers.runs().NewStaging()),
      decoders_(threads) {}

absl::Status PictureReader::Warm(const PictureInput& input) {
  if (input.is_as_decoded()) return absl::OkStatus();
  ASSIGN_OR_RETURN(const ModelPtr resizer, ResizerFor(input.layout));
  return handlers_.engines().Warm(resizer);
}

absl::Status PictureReader::Read(const std::string& owner,
                                 const PictureInput& input,
                                 std::vector<absl::Cord> files,
                                 Call<PictureBatch> call) {
  RETURN_IF_ERROR(CheckLimit("the count of pictures", std::ssize(files),
                             "--max-queue-requests",
                             handlers_.limits().max_queue_requests));
  int64_t bytes = 0;
  for (const absl::Cord& file : files)
    bytes += static_cast<int64_t>(file.size());
  ASSIGN_OR_RETURN(Admission::Ticket ticket,
                   handlers_.admission().Admit(owner, bytes));
  const auto job = std::make_shared<Job>(input, files.size(), std::move(ticket),
                                         bytes, std::move(call));
  for (size_t index = 0; index < files.size(); ++index) {
    decoders_.Post([this, job, index, file = std::move(files[index])] {
      const absl::Status status = ReadOne(job, index, file);
      if (!status.ok()) job->Deliver(index, status);
      // A busy decoder never sleeps. Threads that carry calls in and out would
      // wait for its time slice to end, while other decoders ran out of files.
      std::this_thread::yield();
    });
  }
  return absl::OkStatus();
}

absl::Status PictureReader::ReadOne(const std::shared_ptr<Job>& job,
                                    size_t index, absl::Cord file) {
  RETURN_IF_ERROR(job->Begin());
  const int64_t channels = job->input.channels;
  const PictureOptions options{
      .max_pixels = handlers_.limits().max_picture_pixels,
      .max_pixels_name = kPixelsFlag,
      .colors = channels == 1 ? Colors::kGrey : Colors::kRgb,
      // A progressive JPEG's coefficients take twice the pixels.
      .admit = [&](int64_t pixels) {
        return job->Reserve(handlers_.admission(), 3 * pixels * channels)
            .status();
      }};
  if (!job->input.is_as_decoded())
    return DecodeAndResize(job, index, file.Flatten(), options);
  ASSIGN_OR_RETURN(Picture picture, DecodePicture(file.Flatten(), options));
  picture.desc.shape.insert(picture.desc.shape.begin(), 1);
  v1::Tensor pixels = ToProto(picture.desc);
  pixels.set_data(absl::Cord(std::move(picture.samples)));
  job->Deliver(index, std::move(pixels));
  return absl::OkStatus();
}

absl::Status PictureReader::DecodeAndResize(const std::shared_ptr<Job>& job,
                                            size_t index, std::string_view file,
                                            const PictureOptions& options) {
  const PictureInput& input = job->input;
  std::optional<ResizePlan> plan;
  Admission::Ticket ticket;
  Staging::Place canvas;
  const auto choose = [&](int64_t height,
                          int64_t width) -> absl::StatusOr<PictureWindow> {
    // A picture that is one pixel wide grows a great deal.
    const PictureSize resized = input.Resized({height, width});
    const int64_t pixels = resized.height * resized.width;
    RETURN_IF_ERROR(CheckLimit("the count of pixels in the resized picture",
                               pixels, kPixelsFlag, options.max_pixels));
    plan.emplace(input, PictureSize{height, width});
    ASSIGN_OR_RETURN(ticket, job->Reserve(handlers_.admission(),
                                          BytesOf(plan->inputs()) +
                                              pixels * input.channels));
    ASSIGN_OR_RETURN(canvas, canvases_.FindPlace(plan->canvas.bytes()));
    const auto& [region, extent] = canvas.staged;
    return PictureWindow{.top = plan->rows.first,
                         .left = plan->columns.first,
                         .height = plan->rows.count,
                         .width = plan->columns.count,
                         .samples = region->memory()->At(extent).data(),
                         .row_bytes = plan->canvas.shape[2] * input.channels};
  };
  RETURN_IF_ERROR(DecodeWindow(file, options, choose));
  canvas.writing = {};

  std::vector<Staged> staged;
  ASSIGN_OR_RETURN(staged.emplace_back(),
                   row_bands_.Put(ViewOf(plan->rows.bands)));
  ASSIGN_OR_RETURN(staged.emplace_back(),
                   column_bands_.Put(ViewOf(plan->columns.bands)));
  staged.push_back(std::move(canvas.staged));
  ASSIGN_OR_RETURN(ModelPtr resizer, ResizerFor(input.layout));
  const auto deliver = [job, index](absl::StatusOr<v1::RunResponse> ran) {
    if (!ran.ok()) return job->Deliver(index, ran.status());
    job->Deliver(index, std::move(*ran->mutable_outputs(0)));
  };
  return handlers_.runs().RunStaged(std::move(resizer), plan->inputs(),
                                    std::move(staged), std::move(ticket),
                                    {job->call.cancelled, deliver});
}

absl::StatusOr<ModelPtr> PictureReader::ResizerFor(Layout layout) {
  const MutexLock lock(mutex_);
  ModelPtr& resizer = resizers_[layout];
  if (!resizer) {
    ASSIGN_OR_RETURN(resizer, BuildModel(ModelSource(ResizingGraph(layout)), {},
                                         std::make_shared<MemoryMeter>()));
  }
  return resizer;
}

}  // namespace convd
