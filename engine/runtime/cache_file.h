// The files of the on-disk caches, each with a checksum. A missing or damaged
// file reads as absent, and a failed write is only logged.
#ifndef CONVD_ENGINE_RUNTIME_CACHE_FILE_H_
#define CONVD_ENGINE_RUNTIME_CACHE_FILE_H_

#include <cstdint>
#include <filesystem>
#include <optional>
#include <string>
#include <string_view>

namespace convd {

std::optional<std::string> ReadCacheFile(const std::filesystem::path& path);

inline constexpr int64_t kCacheFolderBytes = 512 << 20;

// Replaces the file atomically, and keeps its folder within `folder_bytes` by
// removing the files that were used least recently.
void WriteCacheFile(const std::filesystem::path& path, std::string_view content,
                    int64_t folder_bytes = kCacheFolderBytes);

}  // namespace convd

#endif  // CONVD_ENGINE_RUNTIME_CACHE_FILE_H_
