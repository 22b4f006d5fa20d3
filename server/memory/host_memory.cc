#include "server/memory/host_memory.h"

#include <algorithm>
#include <fstream>
#include <limits>
#include <string>
#include <vector>

#include "absl/strings/str_split.h"

namespace convd {
namespace {

namespace fs = std::filesystem;

constexpr int64_t kUnlimited = std::numeric_limits<int64_t>::max();

int64_t AvailableBytes(const fs::path& meminfo) {
  std::ifstream file(meminfo);
  int64_t kib = 0;
  for (std::string word; file >> word;) {
    if (word == "MemAvailable:" && file >> kib) return kib << 10;
  }
  return kUnlimited;
}

// A group is bound by those above it too. In a container, the mount's top is
// the container's own group, whatever `group` says.
int64_t GroupLimit(const fs::path& mount, fs::path group, const char* name) {
  int64_t least = kUnlimited;
  for (group = group.relative_path();; group = group.parent_path()) {
    if (int64_t limit = 0; std::ifstream(mount / group / name) >> limit) {
      least = std::min(least, limit);
    }
    if (group.empty()) return least;
  }
}

}  // namespace

int64_t HostMemoryBytes(const fs::path& root) {
  int64_t bytes = AvailableBytes(root / "proc/meminfo");
  const fs::path mount = root / "sys/fs/cgroup";
  std::ifstream groups(root / "proc/self/cgroup");
  for (std::string line; std::getline(groups, line);) {
    const std::vector<std::string> fields =
        absl::StrSplit(line, absl::MaxSplits(':', 2));
    if (fields.size() != 3) continue;
    if (fields[1].empty()) {
      bytes = std::min(bytes, GroupLimit(mount, fields[2], "memory.max"));
    } else if (fields[1] == "memory") {
      bytes = std::min(bytes, GroupLimit(mount / "memory", fields[2],
                                         "memory.limit_in_bytes"));
    }
  }
  return bytes;
}

Limits LimitsFor(int64_t host_bytes) {
  Limits limits;
  const auto lower = [&](int64_t& budget, int64_t parts) {
    budget = std::min(budget, host_bytes / parts);
  };
  lower(limits.max_queue_bytes, 4);
  lower(limits.max_named_bytes, 4);
  lower(limits.max_unread_bytes, 6);
  lower(limits.max_shared_bytes, 8);
  lower(limits.model_cache_bytes, 8);
  lower(limits.pinned_bytes, 16);
  return limits;
}

}  // namespace convd
