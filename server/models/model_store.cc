#include "server/models/model_store.h"

#include <fcntl.h>
#include <sys/file.h>

#include <algorithm>
#include <system_error>
#include <utility>

#include "absl/strings/ascii.h"
#include "absl/strings/str_cat.h"
#include "common/quote.h"
#include "common/status_macros.h"
#include "graph/shapes.h"
#include "server/memory/open_files.h"
#include "server/models/model_interface.h"
#include "server/telemetry/model_statistics.h"
#include "spdlog/spdlog.h"

namespace convd {
namespace {

namespace fs = std::filesystem;

constexpr size_t kLongestName = 255;

// Servers that share a folder hold its lock together while they write, so one
// that gets it alone knows every partial file to be abandoned. The result is
// not valid if the lock was not had.
FileDescriptor Lock(const fs::path& folder, int how) {
  FileDescriptor fd(open(folder.c_str(), O_RDONLY | O_DIRECTORY | O_CLOEXEC));
  return flock(fd.get(), how) == 0 ? std::move(fd) : FileDescriptor();
}

// What a named model takes in memory or on disk, whichever is more.
int64_t NamedBytes(const StoredModel& model) {
  return std::max(model.host_bytes, model.source_bytes);
}

absl::Status CheckOpenFiles(int64_t named_count, int64_t file_share) {
  if (named_count <= file_share) return absl::OkStatus();
  return absl::ResourceExhaustedError(absl::StrCat(
      "there would be ", named_count, " named models, but the limit of ",
      ShareOpenFiles().limit, " open files leaves room for ", file_share,
      "; raise the server's hard limit (ulimit -Hn, or LimitNOFILE)"));
}

absl::Status NoSuchName(const std::string& name) {
  return absl::NotFoundError(
      absl::StrCat("no model has the name ", Quote(name)));
}

}  // namespace

std::string LabelOf(const NamedModel& named) {
  return absl::StrCat("model ", Quote(named.name), " version ", named.version);
}

absl::Status ValidateModelName(std::string_view name) {
  if (name.size() > kLongestName ||
      std::ranges::any_of(name, absl::ascii_iscntrl)) {
    return absl::InvalidArgumentError(
        absl::StrCat("name is ", Quote(name), ", but must have at most ",
                     kLongestName, " bytes and no control character"));
  }
  return absl::OkStatus();
}

ModelStore::ModelStore(fs::path folder, const Limits& limits, bool read_only,
                       PassNames skipped_passes)
    : folder_(std::move(folder)),
      limits_(limits),
      read_only_(read_only),
      skipped_passes_(std::move(skipped_passes)) {}

absl::Status ModelStore::Load() {
  std::error_code error;
  if (fs::create_directories(folder_, error)) {
    RETURN_IF_ERROR(SyncFolder(folder_ / ".."));
    RETURN_IF_ERROR(SyncFolder(folder_ / "../.."));
  }
  std::vector<fs::path> paths;
  if (!error) paths.assign(fs::directory_iterator(folder_, error), {});
  if (error) {
    return absl::FailedPreconditionError(
        absl::StrCat("cannot use ", Quote(folder_.string()), ": ",
                     error.message(), "; choose another --state-dir"));
  }
  if (const FileDescriptor alone = Lock(folder_, LOCK_EX | LOCK_NB);
      alone.valid()) {
    for (const fs::path& path : paths) {
      if (path.extension() == kPartialExtension) fs::remove(path, error);
    }
  }
  std::erase_if(paths, [](const fs::path& path) {
    return path.extension() != kModelExtension;
  });
  RETURN_IF_ERROR(
      CheckOpenFiles(std::ssize(paths), ShareOpenFiles().most_models_at_start));
  for (const fs::path& path : paths) LoadFile(path);
  spdlog::info("{} named models in {}", counts().named,
               Quote(folder_.string()));
  return absl::OkStatus();
}

absl::Status ModelStore::Provide(std::vector<NamedModel> versions) {
  const std::string name = versions[0].name;
  RETURN_IF_ERROR(ValidateModelName(name));
  const MutexLock disk_lock(disk_mutex_);
  RETURN_IF_ERROR(
      CheckRoomFor(versions, ShareOpenFiles().most_models_at_start));
  if (VersionsOf(name).ok() && !IsProvided(name)) {
    spdlog::warn("--models hides the stored model {}", Quote(name));
  }
  for (NamedModel& named : versions) named.is_provided = true;
  Publish(name, std::move(versions));
  return absl::OkStatus();
}

void ModelStore::Withdraw(const std::string& name) {
  const MutexLock disk_lock(disk_mutex_);
  if (IsProvided(name)) Publish(name, {});
}

bool ModelStore::IsProvided(const std::string& name) const {
  const auto versions = VersionsOf(name);
  return versions.ok() && versions->front().is_provided;
}

void ModelStore::Publish(const std::string& name,
                         std::vector<NamedModel> versions) {
  for (NamedModel& named : versions) {
    if (!named.interface)
      named.interface =
          std::make_shared<ModelInterface>(InterfaceOf(*named.model));
    if (!named.statistics)
      named.statistics = std::make_shared<ModelStatistics>(LabelOf(named));
  }
  const MutexLock lock(mutex_);
  std::vector<NamedModel>& served = named_[name];
  version_count_ += std::ssize(versions) - std::ssize(served);
  served.swap(versions);  // So that the old ones are freed after the lock.
  if (served.empty()) named_.erase(name);
  EvictToFit();
}

absl::Status ModelStore::CheckWritable(const std::string& name) const {
  const auto refuse = [&](std::string_view reason) {
    return absl::FailedPreconditionError(
        absl::StrCat("the name ", Quote(name), reason));
  };
  if (read_only_)
    return refuse(" cannot be written: the server has --read-only");
  if (IsProvided(name)) return refuse(" belongs to a model of --models");
  if (unreadable_.contains(ModelPath(folder_, name))) {
    return refuse(
        " belongs to a file that this server could not load; its log says why");
  }
  return absl::OkStatus();
}

ModelStore::Counts ModelStore::counts() const {
  const MutexLock lock(mutex_);
  return {std::ssize(named_), unnamed_bytes_, hits_, misses_, evictions_};
}

void ModelStore::LoadFile(const fs::path& path) {
  absl::StatusOr<NamedModel> named = Open(path);
  if (named.ok()) return Publish(named->name, {*named});
  if (absl::IsDataLoss(named.status())) {
    std::error_code error;
    fs::rename(path, fs::path(path) += ".damaged", error);
    if (!error) {
      spdlog::error("{} is set aside as .damaged: {}", Quote(path.string()),
                    named.status().message());
      return;
    }
  }
  spdlog::error("{} is not loaded, and left as it is: {}", Quote(path.string()),
                named.status().message());
  unreadable_.insert(path);
}

absl::StatusOr<ModelPtr> ModelStore::Find(const v1::ModelRef& ref) {
  ASSIGN_OR_RETURN(NamedModel named, Resolve(ref));
  return std::move(named.model);
}

absl::StatusOr<NamedModel> ModelStore::Resolve(const v1::ModelRef& ref) {
  if (ref.has_id()) {
    if (NamedModel found = FindById(ref.id()); found.model) return found;
    return absl::NotFoundError(
        absl::StrCat("no model has the id ", Quote(ref.id()),
                     "; if it was evicted, create it again"));
  }
  if (!ref.has_name())
    return absl::InvalidArgumentError("model needs an id or a name");
  const MutexLock lock(mutex_);
  if (const auto found = named_.find(ref.name()); found != named_.end())
    return found->second.back();
  return NoSuchName(ref.name());
}

absl::StatusOr<std::vector<NamedModel>> ModelStore::VersionsOf(
    const std::string& name) const {
  const MutexLock lock(mutex_);
  const auto found = named_.find(name);
  if (found == named_.end()) return NoSuchName(name);
  return found->second;
}

NamedModel ModelStore::FindById(const std::string& id) {
  const MutexLock lock(mutex_);
  NamedModel found;
  if (const ModelPtr* model = unnamed_.Find(id)) found.model = *model;
  for (auto next = named_.begin(); !found.model && next != named_.end();
       ++next) {
    for (const NamedModel& named : next->second) {
      if (named.model->id() == id) found = named;
    }
  }
  ++(found.model ? hits_ : misses_);
  return found;
}

absl::StatusOr<ModelPtr> ModelStore::FindOrBuild(
    ModelSource source, const std::shared_ptr<MemoryMeter>& meter) {
  ModelPtr model = FindById(source.id).model;
  if (!model) {
    ASSIGN_OR_RETURN(model,
                     BuildModel(std::move(source), skipped_passes_, meter));
  }
  // Not in BuildModel, which also opens stored models: those must always open.
  RETURN_IF_ERROR(CheckDeclaredShapes(model->model->graph));
  return model;
}

absl::StatusOr<NamedModel> ModelStore::Open(const fs::path& path) const {
  ASSIGN_OR_RETURN(ModelFile file, ReadModelFile(path));
  ASSIGN_OR_RETURN(ModelPtr model,
                   BuildModel(std::move(file.source), skipped_passes_,
                              std::make_shared<MemoryMeter>()));
  return NamedModel{std::move(file.name), std::move(model)};
}

std::vector<NamedModel> ModelStore::List(const std::string& after,
                                         int64_t count) const {
  const MutexLock lock(mutex_);
  std::vector<NamedModel> page;
  for (auto next = named_.upper_bound(after);
       next != named_.end() && std::ssize(page) < count; ++next) {
    page.push_back(next->second.back());
  }
  return page;
}

std::vector<NamedModel> ModelStore::AllVersions() const {
  const MutexLock lock(mutex_);
  std::vector<NamedModel> all;
  for (const auto& [name, versions] : named_)
    all.insert(all.end(), versions.begin(), versions.end());
  return all;
}

absl::Status ModelStore::Cache(const ModelPtr& model) {
  if (model->host_bytes > limits_.model_cache_bytes) {
    return absl::ResourceExhaustedError(absl::StrCat(
        "the unnamed model takes ", model->host_bytes,
        " bytes, but --model-cache-bytes is ", limits_.model_cache_bytes));
  }
  const MutexLock lock(mutex_);
  if (unnamed_.Find(model->id()) != nullptr) return absl::OkStatus();
  unnamed_.Put(model->id(), model);
  unnamed_bytes_ += model->host_bytes;
  EvictToFit();
  return absl::OkStatus();
}

void ModelStore::EvictToFit() {
  const OpenFileShares files = ShareOpenFiles();
  const int64_t most = std::min(
      limits_.model_cache_count,
      std::max(files.models - version_count_, files.least_unnamed_models));
  while (unnamed_bytes_ > limits_.model_cache_bytes ||
         std::ssize(unnamed_.oldest_first()) > most) {
    Evict(unnamed_.oldest_first().front().first);
    ++evictions_;
  }
}

bool ModelStore::Evict(const std::string& id) {
  const ModelPtr* model = unnamed_.Find(id);
  if (model == nullptr) return false;
  unnamed_bytes_ -= (*model)->host_bytes;
  unnamed_.Erase(id);
  return true;
}

absl::Status ModelStore::CheckRoomFor(const std::vector<NamedModel>& versions,
                                      int64_t file_share) const {
  const MutexLock lock(mutex_);
  int64_t count = 0;
  int64_t bytes = 0;
  const auto add = [&](const NamedModel& named) {
    ++count;
    bytes += NamedBytes(*named.model);
  };
  std::ranges::for_each(versions, add);
  for (const auto& [name, others] : named_) {
    if (name != versions[0].name) std::ranges::for_each(others, add);
  }
  if (count > limits_.max_named_models) {
    return absl::ResourceExhaustedError(absl::StrCat(
        "there would be ", count, " named models, but --max-named-models is ",
        limits_.max_named_models));
  }
  if (bytes > limits_.max_named_bytes) {
    return absl::ResourceExhaustedError(absl::StrCat(
        "named models would take ", bytes, " bytes, but --max-named-bytes is ",
        limits_.max_named_bytes));
  }
  // A replacement takes no further descriptor.
  return count <= version_count_ ? absl::OkStatus()
                                 : CheckOpenFiles(count, file_share);
}

absl::Status ModelStore::Save(const NamedModel& named,
                              const ModelSource& source) {
  const MutexLock disk_lock(disk_mutex_);
  RETURN_IF_ERROR(CheckWritable(named.name));
  RETURN_IF_ERROR(CheckRoomFor({named}, ShareOpenFiles().models));
  const FileDescriptor writing = Lock(folder_, LOCK_SH);
  RETURN_IF_ERROR(WriteModelFile(folder_, named.name, source));
  spdlog::info("stored model {} as {}", named.model->id(), Quote(named.name));
  Publish(named.name, {named});
  return absl::OkStatus();
}

absl::Status ModelStore::Delete(const v1::ModelRef& ref) {
  if (ref.has_id()) {
    const MutexLock lock(mutex_);
    if (Evict(ref.id())) return absl::OkStatus();
    return absl::NotFoundError(
        absl::StrCat("no unnamed model has the id ", Quote(ref.id())));
  }
  const MutexLock disk_lock(disk_mutex_);
  RETURN_IF_ERROR(Find(ref).status());
  RETURN_IF_ERROR(CheckWritable(ref.name()));
  const FileDescriptor writing = Lock(folder_, LOCK_SH);
  RETURN_IF_ERROR(RemoveModelFile(folder_, ref.name()));
  spdlog::info("deleted model {}", Quote(ref.name()));
  Publish(ref.name(), {});
  return absl::OkStatus();
}

}  // namespace convd
