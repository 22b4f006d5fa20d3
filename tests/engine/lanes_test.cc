// Jobs that share the device.
#include <fcntl.h>
#include <sys/file.h>

#include <atomic>
#include <cstdlib>
#include <latch>
#include <thread>

#include "common/status_macros.h"
#include "engine/runtime/timing.h"
#include "engine/runtime/timing_lock.h"
#include "tests/engine/support/rig.h"

namespace convd::testing {
namespace {

// On a GPU, its sums are split among groups that count their arrivals.
Example LongSums(uint64_t seed) {
  return Example({.in_channels = 256,
                  .out_channels = 64,
                  .input = {1, 9, 9},
                  .filter = {1, 3, 3},
                  .layout = Layout::kNhwc,
                  .algorithm = "gemm",
                  .seed = seed});
}

TEST(Lanes, JobsThatOverlapEachGetTheirOwnResult) {
  Rig& rig = Rig::For("opencl");
  std::vector<std::jthread> callers;
  for (uint64_t seed = 1; seed <= 4; ++seed) {
    callers.emplace_back([&rig, seed] {
      const Example example = LongSums(seed);
      const Plan plan = rig.Plans(example)[0];
      ASSERT_TRUE(rig.Passes(example, plan));
      const auto first = rig.Run(example, plan);
      for (int turn = 0; turn < (rig.info().is_gpu ? 2000 : 20); ++turn) {
        ASSERT_TRUE(rig.Run(example, plan) == first) << "in turn " << turn;
      }
    });
  }
}

// Counts the slices that are queued while another lane has one in flight.
class WatchedDevice : public DeviceWrapper {
 public:
  using DeviceWrapper::DeviceWrapper;

  absl::StatusOr<std::shared_ptr<void>> AttachThread() override {
    start.wait();
    return DeviceWrapper::AttachThread();
  }

  void UseLane(int lane) override { DeviceWrapper::UseLane(lane_ = lane); }

  absl::StatusOr<std::unique_ptr<DeviceEvent>> Mark(bool timed) override {
    ASSIGN_OR_RETURN(auto real, DeviceWrapper::Mark(timed));
    const bool timed_slice = std::exchange(has_timestamp_, timed);
    if (timed) return real;
    for (const Slice* other : open_) {
      if (other->lane == lane_) continue;
      ++(timed_slice || other->timed ? timed_overlaps : plain_overlaps);
    }
    return std::make_unique<Slice>(open_, std::move(real), lane_, timed_slice);
  }

  std::latch start{1};
  std::atomic<int> plain_overlaps = 0;
  std::atomic<int> timed_overlaps = 0;

 private:
  struct Slice final : DeviceEvent {
    Slice(std::vector<Slice*>& open, std::unique_ptr<DeviceEvent> real,
          int lane, bool timed)
        : open(open), real(std::move(real)), lane(lane), timed(timed) {
      open.push_back(this);
    }
    absl::Status Wait() override {
      std::erase(open, this);
      return real->Wait();
    }
    bool Reached() override { return real->Reached(); }
    int64_t TransferNanoseconds() override { return 0; }
    absl::StatusOr<int64_t> Nanoseconds() override {
      return real->Nanoseconds();
    }

    std::vector<Slice*>& open;
    std::unique_ptr<DeviceEvent> real;
    int lane;
    bool timed;
  };

  int lane_ = 0;
  bool has_timestamp_ = false;
  std::vector<Slice*> open_;
};

TEST(Lanes, PlainJobsOverlapButATimedOneRunsAlone) {
  WatchedDevice device(OpenTestDevice("opencl"));
  KernelCache kernels(device, {});
  const Example example = LongSums(1);
  const Plan plan = Rig::For("opencl").Plans(example)[0];
  const auto executable = Compile(plan, example.model().get(), kernels);
  ASSERT_TRUE(executable.ok()) << executable.status();
  Stopwatch stopwatch(plan);
  stopwatch.Measure(0, static_cast<int>(plan.steps.size()), 1, 1);

  constexpr int kJobs = 12;
  const std::vector<std::byte> input = example.input_bytes();
  std::vector outputs(kJobs,
                      std::vector<std::byte>(example.output_desc().bytes()));
  std::latch done(kJobs);
  Executor executor(device, {.active_bytes = 1 << 30});
  for (int index = 0; index < kJobs; ++index) {
    executor.Submit(
        {.executable = *executable,
         .model = example.model(),
         .inputs = {{input}},
         .outputs = {outputs[index]},
         .schedule = index % 4 == 2 ? stopwatch.schedule() : OnePass(plan),
         .done = [&](const JobResult& result) {
           EXPECT_TRUE(result.ok()) << result.status();
           done.count_down();
         }});
  }
  device.start.count_down();
  done.wait();
  for (const auto& output : outputs) EXPECT_TRUE(example.Accepts(output));
  EXPECT_GT(device.plain_overlaps, 0);
  EXPECT_EQ(device.timed_overlaps, 0);
}

// NOLINTBEGIN(concurrency-mt-unsafe): no job is running.
TEST(TimingLock, IsSharedByAllButTimedJobs) {
  EXPECT_FALSE(TakeTimingLock(true).value().valid());
  const std::string path = ::testing::TempDir() + "/timing_lock";
  setenv("CONVD_TIMING_LOCK", path.c_str(), 1);
  EXPECT_TRUE(absl::IsNotFound(TakeTimingLock(true).status()));
  const FileDescriptor other(creat(path.c_str(), 0600));
  for (const bool timed : {false, true}) {
    const FileDescriptor lock = TakeTimingLock(timed).value();
    EXPECT_EQ(flock(other.get(), LOCK_SH | LOCK_NB) != 0, timed);
    EXPECT_NE(flock(other.get(), LOCK_EX | LOCK_NB), 0);
    flock(other.get(), LOCK_UN);
  }
  unsetenv("CONVD_TIMING_LOCK");
  unlink(path.c_str());
}
// NOLINTEND(concurrency-mt-unsafe)

}  // namespace
}  // namespace convd::testing
