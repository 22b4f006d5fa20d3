#include "engine/runtime/cache_file.h"

#include <pthread.h>
#include <unistd.h>

#include <algorithm>
#include <fstream>
#include <vector>

#include "absl/strings/str_cat.h"
#include "common/read_file.h"
#include "common/sha256.h"
#include "spdlog/spdlog.h"

namespace convd {
namespace {

namespace fs = std::filesystem;

constexpr size_t kDigestLength = size_t{2} * kSha256Bytes;

void Prune(const fs::path& folder, uintmax_t budget) {
  std::error_code ignored;
  std::vector<std::pair<fs::file_time_type, fs::path>> files;
  for (const auto& entry : fs::directory_iterator(folder, ignored)) {
    files.emplace_back(entry.last_write_time(ignored), entry.path());
  }
  std::ranges::sort(files, std::greater<>());
  uintmax_t bytes = 0;
  for (const auto& [time, path] : files) {
    std::error_code error;
    const uintmax_t size = fs::file_size(path, error);
    if (error) continue;
    bytes += size;
    if (bytes > budget) fs::remove(path, ignored);
  }
}

}  // namespace

// A file is the digest of its content, then the content.
std::optional<std::string> ReadCacheFile(const fs::path& path) {
  const std::string text = ReadFile(path).value_or("");
  std::string content = text.substr(std::min(text.size(), kDigestLength));
  if (!text.starts_with(Sha256Hex(content))) return std::nullopt;
  std::error_code ignored;
  fs::last_write_time(path, fs::file_time_type::clock::now(), ignored);
  return content;
}

void WriteCacheFile(const fs::path& path, std::string_view content,
                    int64_t folder_bytes) {
  std::error_code error;
  fs::create_directories(path.parent_path(), error);
  const fs::path draft =
      absl::StrCat(path.string(), ".", getpid(), ".", pthread_self());
  std::ofstream file(draft, std::ios::binary);
  file << Sha256Hex(content) << content;
  file.close();
  if (file) fs::rename(draft, path, error);
  if (!file || error) {
    spdlog::warn("cannot write the cache file {}", path.string());
    fs::remove(draft, error);
  }
  Prune(path.parent_path(), folder_bytes);
}

}  // namespace convd
