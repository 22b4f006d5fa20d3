#include "server/models/model_file.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <bit>
#include <cerrno>
#include <cstdint>
#include <cstdlib>
#include <cstring>
#include <utility>

#include "absl/cleanup/cleanup.h"
#include "absl/functional/function_ref.h"
#include "absl/strings/str_cat.h"
#include "common/quote.h"
#include "common/read_file.h"
#include "common/sha256.h"
#include "common/status_macros.h"
#include "convd/store/v1/store.pb.h"
#include "ipc/file_descriptor.h"
#include "ipc/shared_memory.h"
#include "server/models/model_draft.h"

namespace convd {
namespace {

namespace fs = std::filesystem;

constexpr std::string_view kMagic = "CONVDMDL";
constexpr uint32_t kVersion = 1;
constexpr size_t kVersionAt = 8;
constexpr size_t kHeaderLengthAt = 12;
constexpr size_t kHeaderAt = 16;
static_assert(std::endian::native == std::endian::little);

std::string EncodeWord(uint32_t value) {
  return std::string(AsChars(std::as_bytes(std::span(&value, 1))));
}

uint32_t WordAt(std::string_view bytes, size_t offset) {
  uint32_t value = 0;
  std::memcpy(&value, &bytes[offset], sizeof value);
  return value;
}

absl::Cord Encode(const std::string& name, const ModelSource& source) {
  store::v1::Header header;
  header.set_name(name);
  *header.mutable_graph() = source.graph;
  const std::string header_bytes = header.SerializeAsString();
  absl::Cord file(absl::StrCat(kMagic, EncodeWord(kVersion),
                               EncodeWord(header_bytes.size()), header_bytes));
  for (const absl::Cord& constant : source.constants) file.Append(constant);
  file.Append(Sha256(file));
  return file;
}

absl::StatusOr<ModelFile> Decode(std::string bytes) {
  if (bytes.size() < kHeaderLengthAt || !bytes.starts_with(kMagic)) {
    return absl::DataLossError("it does not start as a model file does");
  }
  if (const uint32_t version = WordAt(bytes, kVersionAt); version > kVersion) {
    return absl::UnimplementedError(
        absl::StrCat("it is of format ", version,
                     ", and this version of convd reads up to ", kVersion));
  }
  if (bytes.size() < kHeaderAt + kSha256Bytes)
    return absl::DataLossError("it is cut short");
  const size_t header_length = WordAt(bytes, kHeaderLengthAt);
  const std::string checksum = bytes.substr(bytes.size() - kSha256Bytes);
  absl::Cord file(std::move(bytes));
  file.RemoveSuffix(kSha256Bytes);
  if (Sha256(file) != checksum)
    return absl::DataLossError("its checksum is wrong");
  store::v1::Header header;
  if (!header.ParseFromString(file.Subcord(kHeaderAt, header_length))) {
    return absl::DataLossError("its header does not parse");
  }
  ASSIGN_OR_RETURN(ModelDraft draft, ModelDraft::Begin(header.graph()));
  RETURN_IF_ERROR(
      draft.Append(file.Subcord(kHeaderAt + header_length, file.size())));
  ASSIGN_OR_RETURN(ModelSource source,
                   std::move(draft).Finish(std::make_shared<MemoryMeter>()));
  return ModelFile{header.name(), std::move(source)};
}

bool WriteAll(const FileDescriptor& file, const absl::Cord& data) {
  for (std::string_view chunk : data.Chunks()) {
    while (!chunk.empty()) {
      const ssize_t written = write(file.get(), chunk.data(), chunk.size());
      if (written < 0) return false;
      chunk.remove_prefix(written);
    }
  }
  return true;
}

// NOT_FOUND and the like would speak of the model, where the disk is at fault.
absl::Status DiskError(std::string_view what) {
  const int error = errno;
  const bool full = error == ENOSPC || error == EDQUOT || error == EFBIG ||
                    error == EMFILE || error == ENFILE;
  return {
      full ? absl::StatusCode::kResourceExhausted : absl::StatusCode::kInternal,
      absl::ErrnoToStatus(error, what).message()};
}

// Calls `change`, which replaces or removes the file at `path`, and syncs the
// folder. If that fails it undoes the change, which the next start would
// otherwise find although the caller was told of a failure.
absl::Status ChangeDurably(const fs::path& path, std::string_view failure,
                           absl::FunctionRef<bool()> change) {
  const FileDescriptor folder(
      open(path.parent_path().c_str(), O_RDONLY | O_DIRECTORY | O_CLOEXEC));
  if (!folder.valid()) return DiskError(failure);
  const fs::path backup = fs::path(path) += kPartialExtension;
  unlink(backup.c_str());
  // On a file system without hard links, only a new name can be undone.
  const bool is_new =
      link(path.c_str(), backup.c_str()) != 0 && errno == ENOENT;
  const absl::Cleanup remove_backup = [&] { unlink(backup.c_str()); };
  if (!change()) return DiskError(failure);
  if (fsync(folder.get()) == 0) return absl::OkStatus();
  absl::Status status = DiskError(failure);
  is_new ? unlink(path.c_str()) : rename(backup.c_str(), path.c_str());
  return status;
}

}  // namespace

fs::path ModelPath(const fs::path& folder, std::string_view name) {
  return folder / absl::StrCat(Sha256Hex(absl::Cord(name)), kModelExtension);
}

absl::Status WriteModelFile(const fs::path& folder, const std::string& name,
                            const ModelSource& source) {
  const absl::Cord content = Encode(name, source);
  const fs::path path = ModelPath(folder, name);
  std::string partial = folder / absl::StrCat("XXXXXX", kPartialExtension);
  const FileDescriptor file(
      mkostemps(partial.data(), kPartialExtension.size(), O_CLOEXEC));
  if (!file.valid())
    return DiskError("cannot create a file in the state folder");
  const absl::Cleanup remove = [&] { unlink(partial.c_str()); };
  constexpr std::string_view kFailure = "cannot store the model";
  if (!WriteAll(file, content) || fsync(file.get()) != 0) {
    return DiskError(kFailure);
  }
  return ChangeDurably(path, kFailure, [&] {
    return rename(partial.c_str(), path.c_str()) == 0;
  });
}

absl::Status RemoveModelFile(const fs::path& folder, std::string_view name) {
  const fs::path path = ModelPath(folder, name);
  return ChangeDurably(path, "cannot remove the model's file", [&] {
    return unlink(path.c_str()) == 0 || errno == ENOENT;
  });
}

absl::StatusOr<ModelFile> ReadModelFile(const fs::path& path) {
  ASSIGN_OR_RETURN(std::string bytes, ReadFile(path));
  ASSIGN_OR_RETURN(ModelFile named, Decode(std::move(bytes)));
  // A copy under another file name would come back after a deletion.
  if (const fs::path own = ModelPath(path.parent_path(), named.name);
      own != path) {
    return absl::FailedPreconditionError(
        absl::StrCat("it holds ", Quote(named.name), ", so it must be called ",
                     own.filename().string()));
  }
  return named;
}

absl::Status SyncFolder(const fs::path& folder) {
  const FileDescriptor fd(
      open(folder.c_str(), O_RDONLY | O_DIRECTORY | O_CLOEXEC));
  if (!fd.valid() || fsync(fd.get()) != 0)
    return DiskError("cannot sync the state folder");
  return absl::OkStatus();
}

}  // namespace convd
