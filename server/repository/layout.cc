#include "server/repository/layout.h"

#include <sys/stat.h>

#include <algorithm>
#include <optional>
#include <system_error>
#include <utility>

#include "absl/strings/match.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_join.h"
#include "common/invalid.h"
#include "common/quote.h"
#include "common/status_macros.h"
#include "server/models/model_file.h"

namespace convd {
namespace {

namespace fs = std::filesystem;
using Paths = std::set<fs::path>;

// As far as NAME/VERSION/model.onnx/weights/FILE. Links may form a loop.
constexpr int kDeepestFolder = 4;

// Empty for a file.
absl::StatusOr<Paths> List(const fs::path& folder) {
  std::error_code error;
  Paths paths;
  for (fs::directory_iterator next(folder, error);
       !error && next != fs::directory_iterator(); next.increment(error)) {
    // macOS puts a file "._NAME" of metadata beside each file that it copies.
    if (!next->path().filename().string().starts_with("._"))
      paths.insert(next->path());
  }
  if (!error || error == std::errc::not_a_directory) return paths;
  return absl::ErrnoToStatus(error.value(),
                             "cannot read " + Quote(folder.string()));
}

bool IsFolder(const fs::path& path) {
  std::error_code error;
  return fs::is_directory(path, error);
}

bool IsHidden(const fs::path& path) {
  return path.filename().string().starts_with('.');
}

bool HasExtension(const fs::path& path, std::string_view extension) {
  return absl::EqualsIgnoreCase(path.extension().string(), extension);
}

std::string StampOf(const fs::path& path, int depth = kDeepestFolder) {
  struct stat file{};
  stat(path.c_str(), &file);
  std::string stamp = path.filename();
  if (!S_ISDIR(file.st_mode)) {
    // The time of the last change of status, which `cp -p` cannot set back.
    return absl::StrCat(stamp, "/", file.st_ino, "/", file.st_size, "/",
                        file.st_ctim.tv_sec, ".", file.st_ctim.tv_nsec, "/");
  }
  if (depth == 0) return stamp;
  for (const fs::path& child : List(path).value_or(Paths())) {
    if (!IsHidden(child)) stamp += StampOf(child, depth - 1);
  }
  return stamp;
}

std::optional<int64_t> VersionOf(const fs::path& path) {
  const std::string name = path.filename();
  int64_t version = 0;
  if (absl::SimpleAtoi(name, &version) && version >= 0 &&
      name == std::to_string(version) && IsFolder(path)) {
    return version;
  }
  return std::nullopt;
}

// Nothing for a folder that is not meant as a model, such as one of backups.
std::optional<FolderEntry> ScanVersions(const fs::path& folder) {
  FolderEntry entry{FolderEntry::Kind::kVersions, folder, folder.filename()};
  const absl::StatusOr<Paths> paths = List(folder);
  // One that cannot be read may well be a model, whose load will say so.
  bool is_model = !paths.ok() && entry.name != "lost+found";
  for (const fs::path& path : paths.value_or(Paths())) {
    is_model = is_model || path.filename() == kConfigFile;
    const std::optional<int64_t> version = VersionOf(path);
    if (!version) continue;
    entry.versions.insert(*version);
    is_model = is_model || std::ranges::any_of(List(path).value_or(Paths()),
                                               [](const fs::path& file) {
                                                 return file.stem() == "model";
                                               });
  }
  if (!is_model) return std::nullopt;
  entry.stamp = StampOf(folder);
  return entry;
}

absl::Status NoModels(const fs::path& folder, const Paths& paths) {
  const std::string names =
      absl::StrJoin(paths, ", ", [](std::string* out, const fs::path& path) {
        out->append(path.filename().string());
      });
  return Invalid(
      "--models is ", Quote(folder.string()),
      ", which has no NAME/VERSION/model.onnx, and no NAME.onnx or .model file",
      paths.empty() ? ": it is empty" : ", only " + Quote(names));
}

}  // namespace

absl::StatusOr<std::vector<FolderEntry>> ScanFolder(const fs::path& folder) {
  ASSIGN_OR_RETURN(const Paths paths, List(folder));
  std::vector<FolderEntry> entries;
  std::string other_files;  // They may hold the weights of any NAME.onnx.
  for (const fs::path& path : paths) {
    if (IsFolder(path)) {
      if (IsHidden(path)) continue;
      if (auto entry = ScanVersions(path)) entries.push_back(*std::move(entry));
    } else if (HasExtension(path, ".onnx")) {
      entries.push_back(
          {FolderEntry::Kind::kOnnxFile, path, path.stem(), {}, StampOf(path)});
    } else if (HasExtension(path, kModelExtension)) {
      entries.push_back(
          {FolderEntry::Kind::kModelFile, path, "", {}, StampOf(path)});
    } else if (!IsHidden(path)) {
      other_files += StampOf(path);
    }
  }
  if (entries.empty()) return NoModels(folder, paths);
  for (FolderEntry& entry : entries) {
    if (entry.kind == FolderEntry::Kind::kOnnxFile) entry.stamp += other_files;
  }
  return entries;
}

}  // namespace convd
