// Plans as data: division, scratch lifetimes and the verifier.
#include <random>

#include "engine/plan/box.h"
#include "engine/plan/memory.h"
#include "engine/plan/verify.h"
#include "gmock/gmock.h"

namespace convd {
namespace {

using ::testing::HasSubstr;

TEST(Reciprocal, DividesExactly) {
  std::mt19937_64 random(1);  // NOLINT
  const auto any = [&] { return (random() >> 33) >> (random() % 31); };
  for (int i = 0; i < 100'000; ++i) {
    const uint64_t divisor = std::max<uint64_t>(any(), 1);
    const auto [multiplier, shift] =
        ReciprocalOf(static_cast<int64_t>(divisor));
    const uint64_t multiple = any() / divisor * divisor;
    for (const uint64_t n :
         {multiple, std::max<uint64_t>(multiple, 1) - 1, 0x7fffffffUL}) {
      const auto sum = static_cast<uint32_t>(
          (n * static_cast<uint32_t>(multiplier) >> 32) + n);
      ASSERT_EQ(sum >> shift, n / divisor) << n << " / " << divisor;
    }
  }
}

TEST(Copy, HasTheLongestAxisFirst) {
  // Half of the channels of a volume, and then of half of its columns too.
  std::vector<BoxAxis> box = {
      {100, {0, 90}}, {20, {0, 20}}, {6, {0, 6}}, {64, {32, 32}}};
  const auto axes = [&] { return CopyOfBox(0, 1, box, 4, DeviceInfo{}).axes; };
  EXPECT_EQ(axes(), (std::vector<Copy::Axis>{{10'800, 256, 128}}));
  box[2].range.count = 3;
  EXPECT_EQ(axes(),
            (std::vector<Copy::Axis>{{1800, 1536, 384}, {3, 256, 128}}));
}

TEST(Scratch, LiveBuffersNeverShareABlock) {
  std::mt19937 random(1);  // NOLINT
  for (int trial = 0; trial < 200; ++trial) {
    constexpr int kBuffers = 12;
    Program program;
    std::vector<int> last_use(kBuffers);
    for (int id = 0; id < kBuffers; ++id) {
      program.AddScratch(static_cast<int64_t>(1 + random() % 5000));
      const int from = std::max(id - 1 - static_cast<int>(random() % 3), 0);
      last_use[id] = last_use[from] = id;
      program.steps.emplace_back(Copy{.from = from, .to = id});
    }
    const auto layout = LayOutScratch(program);
    for (int a = 0; a < kBuffers; ++a) {
      ASSERT_GE(layout.block_bytes[layout.block_of[a]],
                program.buffers[a].bytes);
      for (int b = a + 1; b <= last_use[a]; ++b) {
        ASSERT_NE(layout.block_of[a], layout.block_of[b]);
      }
    }
    EXPECT_LT(std::ssize(layout.block_bytes), kBuffers);
  }
}

TEST(Verify, NamesWhatAStepBreaks) {
  const auto message = [](void (*change)(Dispatch&)) {
    Plan plan;
    plan.Add({Role::kInput, 64});
    plan.Add({Role::kOutput, 64});
    plan.AddScratch(64);
    Dispatch dispatch{.files = {"some/step.kernel"}};
    change(dispatch.Read("src", kInputBuffer).Write("dst", kOutputBuffer));
    plan.steps.emplace_back(dispatch);
    return std::string(Verify(plan, DeviceInfo{}).message());
  };
  EXPECT_EQ(message([](Dispatch&) {}), "");
  EXPECT_THAT(message([](Dispatch& d) { d.group_size = 129; }),
              HasSubstr("work items in a group"));
  EXPECT_THAT(message([](Dispatch& d) { d.groups = 65536; }),
              HasSubstr("work groups"));
  EXPECT_THAT(message([](Dispatch& d) { d.Local("tile", 4097); }),
              HasSubstr("local memory"));
  EXPECT_THAT(message([](Dispatch& d) { d.Int("SIZE", 1L << 31); }),
              HasSubstr("32 bits"));
  EXPECT_THAT(message([](Dispatch& d) { d.Read("other", 2); }),
              HasSubstr("reads the unset other"));
  EXPECT_THAT(message([](Dispatch& d) { d.Write("back", kInputBuffer); }),
              HasSubstr("writes the read-only back"));
  EXPECT_THAT(message([](Dispatch& d) { d.bindings.pop_back(); }),
              HasSubstr("no step writes an output"));
}

}  // namespace
}  // namespace convd
