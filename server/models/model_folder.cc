#include "server/models/model_folder.h"

#include <algorithm>
#include <set>
#include <string>
#include <string_view>
#include <system_error>
#include <utility>

#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "common/quote.h"
#include "common/status_macros.h"
#include "graph/onnx/import.h"
#include "graph/proto/writer.h"
#include "server/memory/heap.h"
#include "spdlog/spdlog.h"
#include "utf8_validity.h"

namespace convd {
namespace {

namespace fs = std::filesystem;

// No request competes for memory yet. This only keeps what an import has freed
// from staying resident.
absl::Status TrimAndAdmit(int64_t /*total_bytes*/) {
  TrimHeap();
  return absl::OkStatus();
}

bool HasExtension(const fs::path& path, std::string_view extension) {
  return absl::EqualsIgnoreCase(path.extension().string(), extension);
}

bool IsModelFile(const fs::path& path) {
  // macOS puts a file "._NAME" of metadata beside each file that it copies.
  return (HasExtension(path, ".onnx") || HasExtension(path, kModelExtension)) &&
         !path.filename().string().starts_with("._");
}

absl::Status NoModels(const fs::path& folder, const std::set<fs::path>& paths) {
  const std::string names =
      absl::StrJoin(paths, ", ", [](std::string* out, const fs::path& path) {
        out->append(path.filename().string());
      });
  return absl::InvalidArgumentError(absl::StrCat(
      "--models is ", Quote(folder.string()),
      ", which has no NAME.onnx or .model file",
      paths.empty() ? ": it is empty"
                    : absl::StrCat(", only ", Quote(names),
                                   "; subfolders are not searched")));
}

absl::Status ProvideFile(const fs::path& path, const Limits& limits,
                         ModelStore& store) {
  NamedModel named;
  if (HasExtension(path, kModelExtension)) {
    ASSIGN_OR_RETURN(named, store.Open(path));
  } else {
    named.name = path.stem();
    if (!utf8_range::IsStructurallyValid(named.name)) {
      return absl::InvalidArgumentError("a model's name must be UTF-8");
    }
    const auto meter = std::make_shared<MemoryMeter>(MemoryMeter{TrimAndAdmit});
    ASSIGN_OR_RETURN(
        Graph graph,
        ImportOnnxFile(path, {limits.max_model_bytes, limits.max_graph_nodes},
                       meter));
    ModelSource source(WriteGraph(std::exchange(graph, {})));
    ASSIGN_OR_RETURN(named.model, store.FindOrBuild(std::move(source), meter));
  }
  spdlog::info("model {} is from {}", Quote(named.name), Quote(path.string()));
  return store.Provide(named);
}

}  // namespace

absl::Status ProvideModels(const fs::path& folder, const Limits& limits,
                           ModelStore& store) {
  std::error_code error;
  const std::set<fs::path> paths(fs::directory_iterator(folder, error), {});
  if (error) {
    return absl::InvalidArgumentError(absl::StrCat(
        "--models is ", Quote(folder.string()), ": ", error.message()));
  }
  if (std::ranges::none_of(paths, IsModelFile)) return NoModels(folder, paths);
  for (const fs::path& path : paths) {
    if (!IsModelFile(path)) continue;
    if (const absl::Status status = ProvideFile(path, limits, store);
        !status.ok()) {
      return {status.code(),
              absl::StrCat("--models has ", Quote(path.filename().string()),
                           ": ", status.message())};
    }
  }
  return absl::OkStatus();
}

}  // namespace convd
