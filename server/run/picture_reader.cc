#include "server/run/picture_reader.h"

#include <algorithm>
#include <chrono>
#include <utility>

#include "common/invalid.h"
#include "common/status_macros.h"
#include "graph/proto/tensors.h"
#include "pictures/picture.h"
#include "server/base/seconds.h"

namespace convd {
namespace {

// Each holds one of the descriptors that ShareOpenFiles reserves.
constexpr size_t kMostResizers = 16;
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

absl::Status PictureReader::Warm(const PictureInput& input) {
  if (input.is_as_decoded()) return absl::OkStatus();
  ASSIGN_OR_RETURN(const ModelPtr resizer, ResizerFor(input));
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
    });
  }
  return absl::OkStatus();
}

absl::Status PictureReader::ReadOne(const std::shared_ptr<Job>& job,
                                    size_t index, absl::Cord file) {
  RETURN_IF_ERROR(job->Begin());
  const PictureInput& input = job->input;
  const int64_t max_pixels = handlers_.limits().max_picture_pixels;
  const auto reserve = [&](int64_t pixels) {
    return job->Reserve(handlers_.admission(), pixels * input.channels);
  };
  ASSIGN_OR_RETURN(
      Picture picture,
      DecodePicture(
          file.Flatten(),
          {.max_pixels = max_pixels,
           .max_pixels_name = kPixelsFlag,
           .colors = input.channels == 1 ? Colors::kGrey : Colors::kRgb,
           // A progressive JPEG's coefficients take twice the pixels.
           .admit = [&](int64_t pixels) {
             return reserve(3 * pixels).status();
           }}));
  Shape& shape = picture.desc.shape;
  const PictureSize resized = input.Resized({shape[0], shape[1]});
  shape.insert(shape.begin(), 1);
  v1::RunRequest request;
  v1::Tensor& pixels = *request.add_inputs() = ToProto(picture.desc);
  pixels.set_data(absl::Cord(std::move(picture.samples)));
  if (input.is_as_decoded()) {
    job->Deliver(index, std::move(pixels));
    return absl::OkStatus();
  }
  // A picture that is one pixel wide grows a great deal.
  RETURN_IF_ERROR(CheckLimit("the count of pixels in the resized picture",
                             resized.height * resized.width, kPixelsFlag,
                             max_pixels));
  ASSIGN_OR_RETURN(Admission::Ticket ticket,
                   reserve(resized.height * resized.width));
  ASSIGN_OR_RETURN(ModelPtr resizer, ResizerFor(input));
  const auto deliver = [job, index](absl::StatusOr<v1::RunResponse> ran) {
    if (!ran.ok()) return job->Deliver(index, ran.status());
    job->Deliver(index, std::move(*ran->mutable_outputs(0)));
  };
  return handlers_.runs().RunOn({.model = std::move(resizer)}, request,
                                {job->call.cancelled, deliver},
                                {std::move(ticket)});
}

absl::StatusOr<ModelPtr> PictureReader::ResizerFor(const PictureInput& input) {
  const std::string key = input.key();
  const MutexLock lock(mutex_);
  if (const ModelPtr* known = resizers_.Find(key)) return *known;
  ASSIGN_OR_RETURN(ModelPtr resizer,
                   BuildModel(ModelSource(ResizingGraph(input)), {},
                              std::make_shared<MemoryMeter>()));
  resizers_.Put(key, resizer);
  resizers_.ShrinkTo(kMostResizers);
  return resizer;
}

}  // namespace convd
