#include "server/run/first_half.h"

#include <array>
#include <functional>
#include <utility>

#include "absl/strings/str_cat.h"
#include "common/mutex.h"
#include "common/status_macros.h"

namespace convd {
namespace {

using Result = absl::StatusOr<v1::RunResponse>;

std::string KeyOf(const QueuedRun& run) {
  std::string key =
      absl::StrCat(run.model->id(), run.signature->key, run.options.device());
  for (const Staged& input : run.inputs)
    absl::StrAppend(&key, " ", absl::Hex(input.region.get()), "+",
                    input.extent.offset());
  return key;
}

// `index` is 0 for the first half, and 1 for the second.
void CutToHalf(QueuedRun& run, int index) {
  run.signature = run.signature->half;
  run.samples /= 2;
  for (Staged& input : run.inputs) {
    const int64_t bytes = input.extent.length() / 2;
    input.extent.set_offset(input.extent.offset() + index * bytes);
    input.extent.set_length(bytes);
  }
}

Result Join(std::array<Result, 2> halves) {
  auto& [first, second] = halves;
  RETURN_IF_ERROR(first.status());
  RETURN_IF_ERROR(second.status());
  for (int index = 0; index < first->outputs_size(); ++index) {
    v1::Tensor& output = *first->mutable_outputs(index);
    absl::Cord data = output.data();
    data.Append(second->outputs(index).data());
    output.set_data(data);
    output.set_shape(0, 2 * output.shape(0));
  }
  return std::move(first);
}

}  // namespace

// Thread-safe.
class FirstHalf::Results {
 public:
  // Once both halves have ended, it gives `done` their joined result.
  void Put(int index, Result result) {
    MutexLock lock(mutex_);
    halves_[index] = std::move(result);
    if (++ended_ < 2) return;
    Result joined = Join(std::move(halves_));
    const Done<v1::RunResponse> done = std::move(done_);
    lock.unlock();
    done(std::move(joined));
  }

  // Comes before the second half is submitted.
  void SetDone(Done<v1::RunResponse> done) {
    const MutexLock lock(mutex_);
    done_ = std::move(done);
  }

 private:
  Mutex mutex_;
  std::array<Result, 2> halves_ ABSL_GUARDED_BY(mutex_);
  int ended_ ABSL_GUARDED_BY(mutex_) = 0;
  Done<v1::RunResponse> done_ ABSL_GUARDED_BY(mutex_);
};

FirstHalf::FirstHalf(const QueuedRun& whole)
    : key_(KeyOf(whole)),
      ticket_(whole.ticket),
      results_(std::make_shared<Results>()) {}

FirstHalf::~FirstHalf() {
  if (cancelled_) cancelled_->Fire();
}

bool FirstHalf::IsOf(const QueuedRun& whole) const {
  return key_ == KeyOf(whole);
}

Call<v1::RunResponse> FirstHalf::CutToFirst(QueuedRun& run) {
  CutToHalf(run, 0);
  return {cancelled_, std::bind_front(&Results::Put, results_, 0)};
}

Call<v1::RunResponse> FirstHalf::CutToSecond(QueuedRun& run,
                                             Call<v1::RunResponse> call) {
  CutToHalf(run, 1);
  results_->SetDone(std::move(call.done));
  call.cancelled->Subscribe([first = std::move(cancelled_)] { first->Fire(); });
  return {std::move(call.cancelled),
          std::bind_front(&Results::Put, results_, 1)};
}

}  // namespace convd
