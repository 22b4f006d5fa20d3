#include "server/memory/staging.h"

#include <algorithm>
#include <array>
#include <iterator>
#include <latch>
#include <random>
#include <ranges>
#include <set>
#include <string>
#include <thread>
#include <utility>
#include <vector>

#include "gtest/gtest.h"

namespace convd {
namespace {

constexpr int64_t kSharedBytes = 1 << 16;

class StagingTest : public testing::Test {
 protected:
  Staged Put(const std::string& bytes) {
    return staging_.Put(absl::Cord(bytes)).value();
  }

  RegionPool regions_{64 << 20};
  Staging staging_{regions_, kSharedBytes};
};

TEST_F(StagingTest, NoTensorIsOverwrittenWhileItIsHeld) {
  std::array<std::jthread, 4> callers;
  for (unsigned seed = 0; seed < callers.size(); ++seed) {
    callers[seed] = std::jthread([this, seed] {
      std::mt19937 random(seed);
      std::vector<std::pair<std::string, Staged>> held(8);
      for (int turn = 0; turn < 2000; ++turn) {
        auto& [bytes, staged] = held[random() % held.size()];
        if (staged.region) {
          ASSERT_TRUE(AsChars(staged.region->memory()->At(staged.extent)) ==
                      bytes)
              << "seed " << seed << ", turn " << turn;
        }
        const size_t most = 2 * kSharedBytes >> random() % 16;
        bytes.assign(1 + random() % most, static_cast<char>(random()));
        staged = Put(bytes);
      }
    });
  }
}

TEST_F(StagingTest, CallersAtOnceFillEachRegionBeforeTheNext) {
  constexpr int kCallers = 16;
  constexpr int kTurns = 256;
  constexpr int kInARegion = 16;
  const std::string bytes(kSharedBytes / kInARegion, 'x');
  std::array<std::vector<Staged>, kCallers> held;
  {
    std::latch ready(kCallers);
    std::array<std::jthread, kCallers> callers;
    for (size_t index = 0; index < callers.size(); ++index) {
      callers[index] = std::jthread([&, index] {
        ready.arrive_and_wait();
        std::generate_n(std::back_inserter(held[index]), kTurns,
                        [&] { return Put(bytes); });
      });
    }
  }
  std::set<uint64_t> regions;
  for (const Staged& staged : held | std::views::join) {
    regions.insert(staged.region->handle());
  }
  EXPECT_EQ(regions.size(), kCallers * kTurns / kInARegion);
}

TEST_F(StagingTest, TensorsOfOneSizeLieEndToEnd) {
  const Staged odd = Put("x");
  for (const int64_t size : {3, 512, 1000, 4096}) {
    const std::string bytes(size, 'x');
    const Staged first = Put(bytes);
    const Staged second = Put(bytes);
    EXPECT_EQ(second.region, odd.region);
    EXPECT_EQ(second.extent.offset(), first.extent.offset() + size);
  }
}

TEST_F(StagingTest, NothingIsWrittenToARegionThatAnEngineMayBePinning) {
  const Staged first = Put("x");
  first.region->BeginLending();
  EXPECT_NE(Put("x").region, first.region);
}

TEST_F(StagingTest, ALoneCallerKeepsToOnePlace) {
  std::set<std::pair<uint64_t, int64_t>> places;
  for (int turn = 0; turn < 100; ++turn) {
    const Staged staged = Put(std::string(5000, 'x'));
    places.emplace(staged.region->handle(), staged.extent.offset());
  }
  EXPECT_EQ(places.size(), 1);
}

TEST_F(StagingTest, ASmallTensorHoldsNoLargeRegion) {
  const std::string large(16 * kSharedBytes + 1, 'x');
  Put(large);
  const Staged held = Put(large);
  Put(large);
  EXPECT_EQ(Put("x").region->bytes(), kSharedBytes);
}

TEST_F(StagingTest, AHugeTensorDoesNotPushOutTheSpares) {
  const uint64_t last_spare = regions_.MakeSpares().back()->handle();
  Put(std::string(60 << 20, 'x'));
  EXPECT_LE(Put("x").region->handle(), last_spare);
}

}  // namespace
}  // namespace convd
