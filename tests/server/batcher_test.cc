// The batcher, with engines that the tests play themselves.
#include "server/run/batcher.h"

#include <algorithm>
#include <chrono>
#include <condition_variable>
#include <deque>
#include <functional>
#include <memory>
#include <optional>
#include <random>
#include <string>
#include <thread>
#include <utility>
#include <vector>

#include "gmock/gmock.h"
#include "gtest/gtest.h"
#include "tests/server/concurrency.h"

namespace convd {
namespace {

using absl::StatusCode;
using testing::ElementsAre;
using Result = PendingResult<v1::RunResponse>;

constexpr int64_t kCapacity = 8;
// An engine fails each batch that has this word in an input.
constexpr std::string_view kPoison = "bad!";

template <typename T>
class BlockingQueue {
 public:
  void Push(T item) {
    const MutexLock lock(mutex_);
    items_.push_back(std::move(item));
    pushed_.notify_one();
  }

  // Waits for an item. Returns nothing if there is none and `stop` is set.
  std::optional<T> Pop(const std::stop_token& stop = {}) {
    MutexLock lock(mutex_);
    while (items_.empty()) {
      if (stop.stop_requested()) return std::nullopt;
      pushed_.wait(lock, stop, [this]() ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_) {
        return !items_.empty();
      });
    }
    std::optional<T> item = std::move(items_.front());
    items_.pop_front();
    return item;
  }

  size_t size() const {
    const MutexLock lock(mutex_);
    return items_.size();
  }

 private:
  mutable Mutex mutex_;
  std::condition_variable_any pushed_;
  std::deque<T> items_ ABSL_GUARDED_BY(mutex_);
};

// One engine, whose calls wait until a test takes them.
struct FakeRouter final : CallRouter {
  int engine_count() const override { return 1; }
  void Submit(std::string_view /*device*/, EngineCall call) override {
    calls.Push(std::move(call));
  }

  BlockingQueue<EngineCall> calls;
};

// Plays an engine whose model returns its input. Returns the batch's size.
int64_t Execute(EngineCall call) {
  const ipc::v1::Run& run = call.request.run();
  std::string input;
  for (const ipc::v1::Piece& piece : run.inputs(0).pieces()) {
    const auto source =
        std::ranges::find(call.sources, piece.region(), &SharedRegion::handle);
    input += AsChars((*source)->memory()->At(piece.extent()));
  }
  EXPECT_EQ(input.size(), run.outputs(0).length());
  call.region->memory()->Write(run.outputs(0), absl::Cord(input));
  if (call.cancelled->fired()) {
    call.done(absl::CancelledError("by every request"));
  } else if (input.find(kPoison) != std::string::npos) {
    call.done(absl::InternalError("poisoned"));
  } else {
    call.done(ipc::v1::Reply());
  }
  return run.inputs(0).desc().shape(0);
}

// The batcher reads nothing of a model but its id.
ModelPtr MakeModel(std::string id) {
  const auto model = std::make_shared<Model>();
  model->id = std::move(id);
  return ModelPtr(new StoredModel{
      .region = SharedRegion(SharedMemory::Create(1).value()), .model = model});
}

// Of a model with one input, and an output of the same size.
SignaturePtr MakeSignature(int64_t bytes) {
  const TensorDesc tensor{.type = DataType::kUint8, .shape = {1, bytes}};
  return std::make_shared<Signature>(Signature{.key = std::to_string(bytes),
                                               .inputs = {tensor},
                                               .outputs = {tensor},
                                               .capacity = kCapacity});
}

std::string OutputOf(const absl::StatusOr<v1::RunResponse>& response) {
  return response.ok() ? std::string(response->outputs(0).data())
                       : response.status().ToString();
}

class BatcherTest : public testing::Test {
 protected:
  void TearDown() override {
    EXPECT_EQ(router_.calls.size(), 0);
    EXPECT_EQ(admission_.held(), Load()) << "a request kept its place";
  }

  void Submit(const ModelPtr& model, const std::string& input, Result& result) {
    QueuedRun run{
        .model = model,
        .signature = MakeSignature(std::ssize(input)),
        .inputs = {staging_.Put(absl::Cord(input)).value()},
        .ticket = admission_.Admit(model->id(), std::ssize(input)).value(),
        .cancelled = result.cancelled(),
        .done = result.Callback()};
    run.response.add_outputs();
    batcher_.Submit(std::move(run));
  }

  Result Submit(const std::string& input) {
    Result result;
    Submit(model_, input, result);
    return result;
  }

  // Puts two batches in flight, so that later inputs of four bytes wait.
  void OccupyEngine() {
    Submit("busy");
    Submit("busy");
  }

  EngineCall NextCall() { return *router_.calls.Pop(); }

  // Executes the next `count` batches. Returns their sizes.
  std::vector<int64_t> ExecuteBatches(int count) {
    std::vector<int64_t> sizes(count);
    for (int64_t& size : sizes) size = Execute(NextCall());
    return sizes;
  }

  // A thread that executes every batch, until it is destroyed.
  std::jthread StartEngine() {
    return std::jthread([this](const std::stop_token& stop) {
      while (auto call = router_.calls.Pop(stop)) Execute(*std::move(call));
    });
  }

  const ModelPtr model_ = MakeModel("model");
  Admission admission_{Limits()};
  RegionPool regions_{16 << 20};
  Staging staging_{regions_, 64 << 10};
  FakeRouter router_;
  BlockingQueue<std::function<void()>> posted_;
  Batcher batcher_{router_, regions_, [this](std::function<void()> work) {
                     posted_.Push(std::move(work));
                   }};
  std::jthread worker_{[this](const std::stop_token& stop) {
    while (const auto work = posted_.Pop(stop)) (*work)();
  }};
};

TEST_F(BatcherTest, WaitingRequestsLeaveInPowersOfTwo) {
  std::vector<Result> results(9);
  for (int index = 0; index < 9; ++index)
    results[index] = Submit(std::to_string(index));
  EXPECT_EQ(router_.calls.size(), 2);
  EXPECT_THAT(ExecuteBatches(5), ElementsAre(1, 1, 4, 2, 1));
  for (int index = 0; index < 9; ++index)
    EXPECT_EQ(OutputOf(results[index].Wait()), std::to_string(index));
}

TEST_F(BatcherTest, FullBatchesLeaveAtOnceUntilSixAreInFlight) {
  OccupyEngine();
  for (int index = 0; index < 5 * kCapacity; ++index) Submit("more");
  EXPECT_EQ(router_.calls.size(), 6);
  EXPECT_THAT(ExecuteBatches(7), ElementsAre(1, 1, 8, 8, 8, 8, 8));
}

TEST_F(BatcherTest, NoRequestWaitsForAnotherModelOrShape) {
  OccupyEngine();
  Result other_model;
  Submit(MakeModel("other"), "four", other_model);
  Result other_shape = Submit("five!");
  EXPECT_EQ(router_.calls.size(), 4);
  EXPECT_THAT(ExecuteBatches(4), ElementsAre(1, 1, 1, 1));
  EXPECT_EQ(OutputOf(other_model.Wait()), "four");
  EXPECT_EQ(OutputOf(other_shape.Wait()), "five!");
}

TEST_F(BatcherTest, TheRequestsOfAFailedBatchAreRetriedAlone) {
  OccupyEngine();
  Result good = Submit("good");
  Result bad = Submit(std::string(kPoison));
  EXPECT_THAT(ExecuteBatches(5), ElementsAre(1, 1, 2, 1, 1));
  EXPECT_EQ(OutputOf(good.Wait()), "good");
  EXPECT_EQ(bad.Wait().status().code(), StatusCode::kInternal);
}

TEST_F(BatcherTest, AWaitingRequestIsCancelledAtOnce) {
  OccupyEngine();
  Result waiting = Submit("wait");
  waiting.cancelled()->Fire();
  EXPECT_EQ(waiting.Wait().status().code(), StatusCode::kCancelled);
  EXPECT_THAT(ExecuteBatches(2), ElementsAre(1, 1));
}

TEST_F(BatcherTest, ABatchIsCancelledOnlyWithItsLastRequest) {
  OccupyEngine();
  Result first = Submit("1111");
  Result second = Submit("2222");
  ExecuteBatches(2);
  EngineCall batch = NextCall();
  first.cancelled()->Fire();
  EXPECT_FALSE(batch.cancelled->fired());
  second.cancelled()->Fire();
  EXPECT_TRUE(batch.cancelled->fired());
  EXPECT_FALSE(first.ended()) << "the engine may still read its input";

  Execute(std::move(batch));
  EXPECT_EQ(first.Wait().status().code(), StatusCode::kCancelled);
  EXPECT_EQ(second.Wait().status().code(), StatusCode::kCancelled);
}

TEST_F(BatcherTest, ACancellationThatRacesWithSubmitIsNotLost) {
  OccupyEngine();
  for (int turn = 0; turn < 200; ++turn) {
    Result result;
    InParallel(2, [&](int thread) {
      thread == turn % 2 ? Submit(model_, "race", result)
                         : result.cancelled()->Fire();
    });
    ASSERT_EQ(result.Wait().status().code(), StatusCode::kCancelled);
  }
  EXPECT_THAT(ExecuteBatches(2), ElementsAre(1, 1));
}

TEST_F(BatcherTest, EachOfManyCallersGetsItsOwnResult) {
  struct Request {
    std::string input;
    bool has_deadline = false;
    Result result;
  };
  const std::vector<ModelPtr> models = {model_, MakeModel("other")};
  // Two, so that replies race with each other too.
  const std::jthread first_engine = StartEngine();
  const std::jthread second_engine = StartEngine();

  InParallel(8, [&](int thread) {
    std::mt19937 random(thread);
    for (int turn = 0; turn < 40; ++turn) {
      std::vector<Request> requests(1 + random() % 16);
      for (Request& request : requests) {
        request.input = random() % 16 == 0 ? kPoison : std::to_string(random());
        // A large output is sent from its region, and a small one is copied.
        request.input.resize(random() % 4 == 0 ? 20'000 : 16, ' ');
        request.has_deadline = random() % 4 == 0;
        Submit(models[random() % models.size()], request.input, request.result);
      }
      for (auto& [input, has_deadline, result] : requests) {
        const std::chrono::microseconds timeout(random() % 200);
        const absl::StatusOr<v1::RunResponse> response =
            has_deadline ? result.WaitWithDeadline(timeout) : result.Wait();
        // A cancelled request is not retried, so it may share a batch's error.
        if (result.cancelled()->fired() && !response.ok()) continue;
        EXPECT_EQ(OutputOf(response),
                  input.starts_with(kPoison) ? "INTERNAL: poisoned" : input)
            << "thread " << thread << ", turn " << turn;
      }
    }
  });
}

}  // namespace
}  // namespace convd
