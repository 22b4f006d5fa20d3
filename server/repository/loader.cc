#include "server/repository/loader.h"

#include <algorithm>
#include <system_error>
#include <utility>

#include "common/invalid.h"
#include "common/quote.h"
#include "common/status_macros.h"
#include "graph/onnx/import.h"
#include "graph/proto/writer.h"
#include "server/base/text_file.h"
#include "server/memory/admission.h"
#include "server/memory/heap.h"
#include "server/repository/configure.h"
#include "utf8_validity.h"

namespace convd {
namespace {

namespace fs = std::filesystem;

constexpr const char* kOnnxFile = "model.onnx";
constexpr int64_t kLargestTextFile = 16 << 20;

template <typename T>
absl::StatusOr<T> About(const fs::path& file, absl::StatusOr<T> result) {
  if (result.ok()) return result;
  return absl::Status(
      result.status().code(),
      absl::StrCat(Quote(file.string()), ": ", result.status().message()));
}

// `parse` takes the text of the file `name` of `folder`.
template <typename Parse>
auto ParseFile(const fs::path& folder, const fs::path& name, const Parse& parse)
    -> decltype(parse("")) {
  std::error_code error;  // Also for a pipe or a device, which may never end.
  const auto bytes = static_cast<int64_t>(fs::file_size(folder / name, error));
  if (error)
    return Invalid("cannot read ", Quote(name.string()), ": ", error.message());
  // A copy starts so, and it would pass for a file with no settings or labels.
  if (bytes == 0)
    return Invalid(Quote(name.string()), " is empty: finish it, or remove it");
  RETURN_IF_ERROR(CheckLimit("the byte count of " + Quote(name.string()), bytes,
                             "the limit", kLargestTextFile));
  ASSIGN_OR_RETURN(const std::string text, ReadTextFile(folder / name));
  return About(name, parse(text));
}

// What would shift the labels, such as a heading, changes their count too.
void NoteLabelCount(const TensorInterface& output,
                    std::vector<std::string>& notes) {
  const Shape& shape = output.desc.shape;
  const auto count = std::ssize(output.labels);
  if (std::ranges::count(shape, count) > 0 || shape.empty() ||
      shape.back() == -1)
    return;
  notes.push_back(absl::StrCat(Quote(output.label_file), " has ", count,
                               " lines, but the output ", Quote(output.name),
                               " is ", ToString(shape)));
}

class Loader {
 public:
  Loader(const Limits& limits, ModelStore& store, const AdmitMemory& admit)
      : limits_(limits), store_(store), admit_(admit) {}

  absl::StatusOr<ModelPtr> Import(const fs::path& file,
                                  const v1::Onnx& options) const {
    const auto admit = [this](int64_t bytes) {
      TrimHeap();  // So that what an import has freed does not stay resident.
      return admit_(bytes);
    };
    const auto meter = std::make_shared<MemoryMeter>(MemoryMeter{admit});
    ASSIGN_OR_RETURN(
        Graph graph,
        ImportOnnxFile(file, {limits_.max_model_bytes, limits_.max_graph_nodes},
                       meter, options));
    ModelSource source(WriteGraph(std::exchange(graph, {})));
    return store_.FindOrBuild(std::move(source), meter);
  }

  absl::StatusOr<LoadedModel> LoadVersions(const FolderEntry& entry) const {
    Config config;
    std::error_code error;
    if (fs::symlink_status(entry.path / kConfigFile, error).type() !=
        fs::file_type::not_found) {
      ASSIGN_OR_RETURN(config, ParseFile(entry.path, kConfigFile, ParseConfig));
    }
    const std::string& name = config.message.name();
    if (!name.empty() && name != entry.name) {
      return Invalid(kConfigFile, " has the name ", Quote(name),
                     ", which must be that of its folder");
    }
    LoadedModel loaded{.notes = config.notes};
    ASSIGN_OR_RETURN(const auto versions,
                     ChooseVersions(config, entry.versions));
    for (const int64_t version : versions) {
      const std::string& chosen = config.message.default_model_filename();
      fs::path file = fs::path(std::to_string(version)) /
                      (chosen.empty() ? kOnnxFile : chosen);
      // A model with external weights may be a folder.
      if (fs::is_directory(entry.path / file, error)) file /= kOnnxFile;
      ASSIGN_OR_RETURN(ModelPtr model,
                       About(file, Import(entry.path / file,
                                          config.parameters.import_options)));
      ASSIGN_OR_RETURN(ModelInterface interface,
                       About(kConfigFile, Configure(*model, config)));
      for (TensorInterface& output : interface.outputs) {
        if (output.label_file.empty()) continue;
        ASSIGN_OR_RETURN(output.labels,
                         ParseFile(entry.path, output.label_file, ParseLabels));
        NoteLabelCount(output, loaded.notes);
      }
      loaded.versions.push_back({.name = entry.name,
                                 .model = std::move(model),
                                 .version = version,
                                 .interface = std::make_shared<ModelInterface>(
                                     std::move(interface))});
    }
    return loaded;
  }

 private:
  const Limits& limits_;
  ModelStore& store_;
  const AdmitMemory& admit_;
};

}  // namespace

absl::StatusOr<LoadedModel> LoadEntry(const FolderEntry& entry,
                                      const Limits& limits, ModelStore& store,
                                      const AdmitMemory& admit) {
  if (!utf8_range::IsStructurallyValid(entry.name))
    return Invalid("a model's name must be UTF-8");
  const Loader loader(limits, store, admit);
  if (entry.kind == FolderEntry::Kind::kVersions)
    return loader.LoadVersions(entry);
  NamedModel named{.name = entry.name};
  if (entry.kind == FolderEntry::Kind::kModelFile) {
    ASSIGN_OR_RETURN(named, store.Open(entry.path));
  } else {
    ASSIGN_OR_RETURN(named.model, loader.Import(entry.path, {}));
  }
  named.interface = std::make_shared<ModelInterface>(InterfaceOf(*named.model));
  return LoadedModel{{std::move(named)}};
}

}  // namespace convd
