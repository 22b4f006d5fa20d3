// The server's rules that need no process: budgets, admission and blame.
#include <fstream>
#include <random>
#include <string>
#include <vector>

#include "gtest/gtest.h"
#include "server/engines/suspects.h"
#include "server/memory/admission.h"
#include "server/memory/host_memory.h"

namespace convd {
namespace {

namespace fs = std::filesystem;

TEST(HostMemory, IsTheLeastOfWhatIsFreeAndEveryGroupAbove) {
  const fs::path root = fs::path(testing::TempDir()) / "root";
  const auto write = [&](const char* name, const char* text) {
    fs::create_directories((root / name).parent_path());
    std::ofstream(root / name) << text;
  };
  write("proc/meminfo", "MemTotal: 9000 kB\nMemAvailable: 8000 kB\n");
  write("proc/self/cgroup", "4:memory:/old/job\n3:cpu:/x\n0::/pod/container\n");
  write("sys/fs/cgroup/pod/container/memory.max", "max\n");
  EXPECT_EQ(HostMemoryBytes(root), 8000 << 10);
  write("sys/fs/cgroup/pod/memory.max", "7000\n");
  EXPECT_EQ(HostMemoryBytes(root), 7000);
  write("sys/fs/cgroup/memory.max", "6000\n");
  EXPECT_EQ(HostMemoryBytes(root), 6000);
  write("sys/fs/cgroup/memory/old/job/memory.limit_in_bytes", "5000\n");
  EXPECT_EQ(HostMemoryBytes(root), 5000);
}

TEST(HostMemory, HoldsAllBudgetsTogether) {
  for (int64_t host = kGiB / 4; host <= 1024 * kGiB; host *= 2) {
    const Limits limits = LimitsFor(host);
    EXPECT_LT(limits.max_queue_bytes + limits.max_named_bytes +
                  limits.max_unread_bytes + limits.model_cache_bytes +
                  3 * limits.pinned_bytes,
              host);
  }
  EXPECT_EQ(LimitsFor(1024 * kGiB).max_named_bytes, Limits().max_named_bytes);
}

TEST(Admission, ARequestGrowsIntoWhatTheOthersLeave) {
  Admission admission({.max_queue_bytes = 1000});
  Admission::Ticket growing = admission.Admit("upload", 10).value();
  Admission::Ticket other = admission.Admit("model", 300).value();
  EXPECT_TRUE(admission.Grow(growing, 700).ok());
  EXPECT_TRUE(admission.Grow(growing, 5).ok());
  EXPECT_TRUE(RetryHint(admission.Grow(growing, 701)));
  EXPECT_EQ(admission.held().bytes, 1000);
  other.reset();
  EXPECT_TRUE(admission.Grow(growing, 950).ok());
  EXPECT_TRUE(admission.Grow(growing, 1000).ok());
  const absl::Status never = admission.Grow(growing, 1001);
  EXPECT_TRUE(absl::IsResourceExhausted(never) && !RetryHint(never));
  growing.reset();
  EXPECT_EQ(admission.held(), Load());
}

TEST(Admission, KeepsEveryBoundAndGetsAllBack) {
  const Limits limits{.max_request_operations = 900,
                      .max_queue_requests = 12,
                      .max_queue_bytes = 1000,
                      .max_queue_operations = 1000};
  Admission admission(limits);
  std::vector<Admission::Ticket> tickets;
  std::mt19937 random(0);
  int refusals = 0;
  for (int turn = 0; turn < 20'000; ++turn) {
    const int64_t bytes = random() % (random() % 1100 + 1);
    const int64_t operations = random() % (random() % 1100 + 1);
    const bool possible = bytes <= 1000 && operations <= 900;
    const auto ticket =
        admission.Admit(std::to_string(random() % 3), bytes, operations);
    if (ticket.ok()) {
      ASSERT_TRUE(possible);
      tickets.push_back(*ticket);
    } else {
      ++refusals;
      ASSERT_EQ(RetryHint(ticket.status()).has_value(), possible);
      ASSERT_FALSE(possible && tickets.empty());
      if (!tickets.empty())
        tickets.erase(tickets.begin() + random() % tickets.size());
    }
    const Load held = admission.held();
    ASSERT_TRUE(held.requests <= 12 && held.bytes <= 1000 &&
                held.operations <= 1000);
  }
  EXPECT_GT(refusals, 1000);
  tickets.clear();
  const Load held = admission.held();
  EXPECT_TRUE(held.requests == 0 && held.bytes == 0 && held.operations == 0);
}

TEST(Suspects, OnlyOneThatDiesAloneIsRefusedAndNotForEver) {
  Suspects suspects;
  const Suspects::Time now;
  for (int death = 0; death < 20; ++death) suspects.Blame({"a", "b"}, {}, now);
  EXPECT_TRUE(suspects.Contains("a", now) && suspects.Verdict("a", now).ok());
  for (int death = 0; death < 3; ++death) {
    EXPECT_TRUE(suspects.Verdict("a", now).ok());
    suspects.Blame({"a"}, {}, now);
    suspects.Blame({"b"}, {.from_outside = true}, now);
  }
  EXPECT_TRUE(absl::IsFailedPrecondition(suspects.Verdict("a", now)));
  EXPECT_TRUE(suspects.Verdict("b", now).ok());
  EXPECT_TRUE(suspects.Verdict("a", now + Suspects::kSuspicion).ok());
  suspects.Clear("b");
  EXPECT_FALSE(suspects.Contains("b", now));
}

}  // namespace
}  // namespace convd
