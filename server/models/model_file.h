// Named models on disk. Every later release must read this format.
//
// One file for each name, called HEX(SHA-256(name)).model, so that any text can
// be a name. Integers are little-endian.
//
//   8 bytes    "CONVDMDL"
//   4 bytes    the version of the format: 1
//   4 bytes    H
//   H bytes    a convd.store.v1.Header: the name, and the graph before any pass
//   the rest   the constants, with no gaps, in the order of ConstantsOf
//   32 bytes   the SHA-256 of all before
//
// The first 12 bytes keep their meaning in every version.
#ifndef CONVD_SERVER_MODELS_MODEL_FILE_H_
#define CONVD_SERVER_MODELS_MODEL_FILE_H_

#include <filesystem>
#include <string>
#include <string_view>

#include "absl/status/statusor.h"
#include "server/models/model_source.h"

namespace convd {

struct ModelFile {
  std::string name;
  ModelSource source;
};

inline constexpr std::string_view kModelExtension = ".model";
inline constexpr std::string_view kPartialExtension = ".partial";

std::filesystem::path ModelPath(const std::filesystem::path& folder,
                                std::string_view name);

// Both are atomic, and on disk when they return. After an error, the name has
// the model that it had before.
absl::Status WriteModelFile(const std::filesystem::path& folder,
                            const std::string& name, const ModelSource& source);
absl::Status RemoveModelFile(const std::filesystem::path& folder,
                             std::string_view name);

// DATA_LOSS means that the file is damaged. After any other error it may well
// be sound: of a later format, say.
absl::StatusOr<ModelFile> ReadModelFile(const std::filesystem::path& path);

// Puts the folder's list of entries on disk.
absl::Status SyncFolder(const std::filesystem::path& folder);

}  // namespace convd

#endif  // CONVD_SERVER_MODELS_MODEL_FILE_H_
