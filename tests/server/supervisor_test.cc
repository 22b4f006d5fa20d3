// The supervisor with real engine processes: those of fake_engine.cc.
#include "server/engines/supervisor.h"

#include <sys/wait.h>

#include <array>
#include <atomic>
#include <chrono>
#include <csignal>
#include <cstring>
#include <optional>
#include <random>
#include <string>
#include <string_view>
#include <thread>
#include <utility>

#include "gmock/gmock.h"
#include "gtest/gtest.h"
#include "server/memory/region_pool.h"
#include "tests/server/concurrency.h"
#include "tests/server/fake_engine.h"

namespace convd {
namespace {

using absl::StatusCode;
using fake_engine::kCopy;
using fake_engine::kExit;
using fake_engine::kFault;
using fake_engine::kHold;
using testing::AnyOf;
using testing::HasSubstr;

constexpr int kThreads = 8;

// A run, with a number of its own in its region.
struct TestRun {
  // Checks that the engine copied the number, if the run succeeded.
  absl::Status Wait() {
    absl::Status status = reply.Wait().status();
    int64_t copy = 0;
    std::memcpy(&copy, region->memory()->bytes().data() + sizeof copy,
                sizeof copy);
    EXPECT_TRUE(!status.ok() || copy == number) << copy << " for " << number;
    return status;
  }

  int64_t number = 0;
  RegionPool::Region region;
  PendingResult<ipc::v1::Reply> reply;
};

class SupervisorTest : public testing::Test {
 protected:
  // By default no engine is taken for hung, however slow the machine.
  void Start(Supervisor::Seconds timeout = std::chrono::hours(1)) {
    ipc::v1::Open open;
    open.set_device("fake:0");
    supervisor_.emplace(open, timeout, [](Supervisor& changed) {
      changed.ready();  // It would deadlock if the callback ran under the lock.
    });
    ASSERT_EQ(supervisor_->Start().status(), absl::OkStatus());
  }

  void TearDown() override {
    EXPECT_EQ(supervisor_->open_operations(), 0);
    supervisor_->Stop();
  }

  // Runs of one action have one fingerprint.
  void Submit(std::string_view action, TestRun& run) {
    run.number = last_number_.fetch_add(1, std::memory_order_relaxed) + 1;
    run.region = regions_.Acquire(2 * sizeof run.number).value();
    std::memcpy(run.region->memory()->bytes().data(), &run.number,
                sizeof run.number);
    EngineCall call{.region = run.region,
                    .cancelled = run.reply.cancelled(),
                    .done = run.reply.Callback(),
                    .fingerprint = std::string(action),
                    .operations = 1};
    call.request.mutable_run()->mutable_options()->set_device(action);
    supervisor_->Submit(std::move(call));
  }

  absl::Status RunAndWait(std::string_view action) {
    TestRun run;
    Submit(action, run);
    return run.Wait();
  }

  // Stops the engine's process, which then reads nothing. Returns its pid.
  pid_t FreezeEngine() {
    const pid_t pid = SignalEngine(SIGSTOP);
    siginfo_t info{};
    waitid(P_PID, pid, &info, WSTOPPED | WNOWAIT);
    return pid;
  }

  // Waits until an engine is ready, and signals it. Returns its pid.
  pid_t SignalEngine(int signal) {
    pid_t pid = 0;
    while ((pid = supervisor_->device().engine_pid()) == 0) Pause();
    kill(pid, signal);
    return pid;
  }

  int64_t restarts() const { return supervisor_->device().engine_restarts(); }

  static void Pause() {
    std::this_thread::sleep_for(std::chrono::milliseconds(1));
  }

  // It keeps only two regions, so others are lent and released all the time.
  RegionPool regions_{128 << 10};
  std::atomic<int64_t> last_number_ = 0;
  std::optional<Supervisor> supervisor_;
};

TEST_F(SupervisorTest, EachOfManyCallersGetsItsOwnResult) {
  Start();
  InParallel(kThreads, [&](int /*thread*/) {
    for (int turn = 0; turn < 100; ++turn) {
      supervisor_->Wake();
      ASSERT_EQ(RunAndWait(kCopy), absl::OkStatus());
      ASSERT_TRUE(supervisor_->ready());
      ASSERT_LT(supervisor_->open_operations(), kThreads);
    }
  });
  EXPECT_EQ(restarts(), 0);
}

TEST_F(SupervisorTest, ADeadlineEndsOnlyItsOwnCall) {
  Start();
  InParallel(kThreads, [&](int thread) {
    std::mt19937 random(thread);
    for (int turn = 0; turn < 50; ++turn) {
      TestRun held;
      TestRun other;
      Submit(kHold, held);
      Submit(kCopy, other);
      const std::chrono::microseconds timeout(random() % 500);
      ASSERT_EQ(held.reply.WaitWithDeadline(timeout).status().code(),
                StatusCode::kCancelled);
      ASSERT_EQ(other.Wait(), absl::OkStatus());
    }
  });
  EXPECT_EQ(restarts(), 0);
}

TEST_F(SupervisorTest, ACancellationThatRacesWithSubmitIsNotLost) {
  Start();
  for (int turn = 0; turn < 200; ++turn) {
    TestRun run;
    InParallel(2, [&](int thread) {
      thread == turn % 2 ? Submit(kHold, run) : run.reply.cancelled()->Fire();
    });
    ASSERT_EQ(run.Wait().code(), StatusCode::kCancelled);
  }
}

TEST_F(SupervisorTest, ACancelledRunWaitsForTheEngineButAnExplainDoesNot) {
  Start();
  const pid_t engine = FreezeEngine();
  TestRun run;
  Submit(kHold, run);
  PendingResult<ipc::v1::Reply> explained;
  EngineCall explain{.cancelled = explained.cancelled(),
                     .done = explained.Callback()};
  explain.request.mutable_explain();
  supervisor_->Submit(std::move(explain));

  run.reply.cancelled()->Fire();
  explained.cancelled()->Fire();
  EXPECT_FALSE(run.reply.ended());
  EXPECT_EQ(explained.Wait().status().code(), StatusCode::kCancelled);

  kill(engine, SIGCONT);
  EXPECT_EQ(run.Wait().code(), StatusCode::kCancelled);
  // The late reply to the Explain is not taken for a stray one.
  EXPECT_EQ(RunAndWait(kCopy), absl::OkStatus());
  EXPECT_EQ(restarts(), 0);
}

TEST_F(SupervisorTest, CallsInFlightAtADeathGoToTheNextEngineUnlessCancelled) {
  Start();
  FreezeEngine();
  std::array<TestRun, kThreads> runs;
  InParallel(kThreads, [&](int thread) { Submit(kCopy, runs[thread]); });
  runs[0].reply.cancelled()->Fire();
  SignalEngine(SIGKILL);
  for (int index = 0; index < kThreads; ++index) {
    EXPECT_EQ(runs[index].Wait().code(),
              index == 0 ? StatusCode::kCancelled : StatusCode::kOk);
  }
  EXPECT_EQ(restarts(), 1);
}

TEST_F(SupervisorTest, AHungEngineIsReplacedAndItsCallsSucceed) {
  Start(std::chrono::seconds(2));
  const pid_t hung = FreezeEngine();
  InParallel(kThreads, [&](int /*thread*/) {
    EXPECT_EQ(RunAndWait(kCopy), absl::OkStatus());
  });
  EXPECT_GE(restarts(), 1);
  EXPECT_EQ(waitpid(hung, nullptr, WNOHANG), -1) << "it was not reaped";
}

TEST_F(SupervisorTest, EveryCallEndsWhileEnginesAreKilled) {
  constexpr int kKills = 8;
  Start();
  InParallel(kThreads, [&](int thread) {
    while (restarts() < kKills) {
      supervisor_->Wake();
      const absl::Status status = RunAndWait(kCopy);
      // A call that two engines held as they died is not sent again.
      EXPECT_THAT(status.code(),
                  AnyOf(StatusCode::kOk, StatusCode::kUnavailable));
      if (thread > 0) continue;
      const pid_t killed = SignalEngine(SIGKILL);
      while (supervisor_->device().engine_pid() == killed) Pause();
    }
  });
  EXPECT_EQ(RunAndWait(kCopy), absl::OkStatus());
  EXPECT_EQ(restarts(), kKills);
}

TEST_F(SupervisorTest, ARequestThatKillsEnginesIsRefusedAndFailsNoOther) {
  Start();
  std::atomic<bool> refused = false;
  InParallel(kThreads, [&](int thread) {
    if (thread > 0) {
      while (!refused) ASSERT_EQ(RunAndWait(kCopy), absl::OkStatus());
      return;
    }
    // The first call kills two engines, and the second one or two more.
    EXPECT_EQ(RunAndWait(kExit).code(), StatusCode::kUnavailable);
    EXPECT_FALSE(RunAndWait(kExit).ok());
    const absl::Status status = RunAndWait(kExit);
    EXPECT_EQ(status.code(), StatusCode::kFailedPrecondition);
    EXPECT_THAT(status.message(), HasSubstr("exit status 1"));
    refused = true;
  });
}

TEST_F(SupervisorTest, AFaultOfTheDriverReplacesTheEngine) {
  Start();
  EXPECT_THAT(RunAndWait(kFault).message(), HasSubstr("met a fault"));
  EXPECT_EQ(RunAndWait(kCopy), absl::OkStatus());
  EXPECT_EQ(restarts(), 2);
}

TEST_F(SupervisorTest, StopFailsTheCallsInFlightAndThoseThatRaceWithIt) {
  Start();
  TestRun held;
  Submit(kHold, held);
  InParallel(kThreads, [&](int thread) {
    absl::Status status;
    for (int turn = 0; status.ok(); ++turn) {
      if (thread == 0 && turn == 20) supervisor_->Stop();
      status = RunAndWait(kCopy);
    }
    EXPECT_EQ(status.code(), StatusCode::kUnavailable);
  });
  EXPECT_EQ(held.Wait().code(), StatusCode::kUnavailable);
  EXPECT_FALSE(supervisor_->ready());
}

}  // namespace
}  // namespace convd
