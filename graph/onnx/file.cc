#include <system_error>
#include <utility>

#include "common/invalid.h"
#include "common/quote.h"
#include "common/read_file.h"
#include "common/status_macros.h"
#include "graph/onnx/import.h"

namespace convd {
namespace {

namespace fs = std::filesystem;

// Takes the file's size from `budget`.
absl::StatusOr<absl::Cord> Read(const fs::path& path, int64_t& budget) {
  std::error_code error;
  const auto size = static_cast<int64_t>(fs::file_size(path, error));
  if (error) {
    return Invalid("cannot read ", Quote(path.string()), ": ", error.message());
  }
  budget -= size;
  if (budget < 0) {
    return absl::ResourceExhaustedError("the files pass --max-model-bytes");
  }
  return ReadFileAsCord(path);
}

bool IsUnder(const fs::path& path, const fs::path& folder) {
  std::error_code error;
  const fs::path relative = fs::relative(path, folder, error);
  return !relative.empty() && *relative.begin() != "..";
}

}  // namespace

absl::StatusOr<Graph> ImportOnnxFile(const fs::path& path,
                                     const OnnxLimits& limits,
                                     const std::shared_ptr<MemoryMeter>& meter,
                                     const v1::Onnx& options) {
  int64_t budget = limits.bytes;
  ASSIGN_OR_RETURN(absl::Cord model, Read(path, budget));
  std::error_code error;
  const fs::path folder = fs::absolute(path, error).parent_path();
  // A download cache links each file to one store.
  const fs::path store = fs::canonical(path, error).parent_path();
  const auto read =
      [&](const std::string& location) -> absl::StatusOr<absl::Cord> {
    const fs::path file = folder / location;
    if (location.find('\0') != std::string::npos ||
        !(IsUnder(file, folder) || IsUnder(file, store))) {
      return Invalid("its data is in the file ", Quote(location),
                     ", which lies outside the model's folder");
    }
    return Read(file, budget);
  };
  return ImportOnnx(std::move(model), read, options, limits, meter);
}

}  // namespace convd
