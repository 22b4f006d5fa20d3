#include "engine/runtime/tuning_table.h"

#include <vector>

#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_split.h"
#include "engine/runtime/cache_file.h"
#include "engine/runtime/kernel_cache.h"

namespace convd {
namespace {

constexpr size_t kMaxWinners = 10'000;

}  // namespace

TuningTable::TuningTable(const DeviceInfo& device,
                         const std::filesystem::path& folder) {
  if (folder.empty()) return;
  file_ = folder / KernelSetupDigest(device);
  const MutexLock lock(mutex_);
  MergeFile();
}

// A line is the key and the winner's fields, with tabs between them.
void TuningTable::MergeFile() {
  const std::string text = ReadCacheFile(file_).value_or("");
  for (const std::string_view line : absl::StrSplit(text, '\n')) {
    const std::vector<std::string> fields = absl::StrSplit(line, '\t');
    double us = 0;
    if (fields.size() == 5 && absl::SimpleAtod(fields[4], &us) &&
        winners_.Find(fields[0]) == nullptr) {
      winners_.Put(fields[0], {fields[1], fields[2], fields[3] == "1", us});
    }
  }
}

std::optional<Winner> TuningTable::Find(const std::string& key) {
  const MutexLock lock(mutex_);
  const Winner* winner = winners_.Find(key);
  return winner != nullptr ? std::optional(*winner) : std::nullopt;
}

void TuningTable::Put(const std::string& key, const Winner& winner) {
  const MutexLock lock(mutex_);
  if (!file_.empty()) MergeFile();  // Engines on equal devices share the file.
  winners_.Put(key, winner);
  winners_.ShrinkTo(kMaxWinners);
  if (file_.empty()) return;
  std::string text;
  for (const auto& [name, w] : winners_.oldest_first()) {
    absl::StrAppend(&text, name, "\t", w.algorithm, "\t", w.variant, "\t",
                    w.specialized ? 1 : 0, "\t", w.device_us, "\n");
  }
  WriteCacheFile(file_, text);
}

}  // namespace convd
