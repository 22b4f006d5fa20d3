#include "server/models/build_model.h"

#include <algorithm>
#include <utility>

#include "common/status_macros.h"
#include "graph/printer.h"
#include "graph/proto/constants.h"
#include "graph/proto/reader.h"
#include "graph/proto/writer.h"
#include "ipc/model_manifest.h"
#include "spdlog/spdlog.h"

namespace convd {
namespace {

int64_t BytesOf(const std::vector<absl::Cord>& constants) {
  int64_t bytes = 0;
  for (const absl::Cord& data : constants)
    bytes += static_cast<int64_t>(data.size());
  return bytes;
}

// Gives the graph that is to run, in the same form.
absl::StatusOr<ModelSource> Optimize(
    ModelSource source, const PassNames& skipped,
    const std::shared_ptr<MemoryMeter>& meter) {
  PutData(std::move(source.constants), source.graph);
  ASSIGN_OR_RETURN(Graph graph, ReadGraph(source.graph));
  TakeData(source.graph);  // So that a pass frees the weights that it replaces.
  PassContext context{meter};
  RETURN_IF_ERROR(RunPasses(graph, skipped, context));
  if (spdlog::should_log(spdlog::level::debug)) {
    for (const std::string& reason : context.declined)
      spdlog::debug("{}", reason);
    spdlog::debug("model {} runs as\n{}", source.id, ToString(graph));
  }
  v1::Graph optimized = WriteGraph(graph);
  if (context.rewrites > 0) return ModelSource(std::move(optimized));
  source.constants = TakeData(optimized);  // The digests still hold.
  return source;
}

}  // namespace

absl::StatusOr<ModelPtr> BuildModel(ModelSource source,
                                    const PassNames& skipped,
                                    const std::shared_ptr<MemoryMeter>& meter) {
  ipc::v1::Lend terms;
  ipc::v1::Model& manifest = *terms.mutable_model();
  manifest.set_id(source.id);
  const int64_t source_bytes = BytesOf(source.constants);
  ASSIGN_OR_RETURN(ModelSource runs,
                   Optimize(std::move(source), skipped, meter));
  *manifest.mutable_graph() = std::move(runs.graph);
  const int64_t constant_bytes = BytesOf(runs.constants);
  ExtentPlanner extents;
  for (size_t index = 0; index < runs.constants.size(); ++index) {
    ipc::v1::Constant& constant = *manifest.add_constants();
    *constant.mutable_extent() =
        extents.Add(static_cast<int64_t>(runs.constants[index].size()));
    constant.set_digest(runs.digests[index]);
  }
  // A model may have no constant, but a mapping cannot be empty.
  ASSIGN_OR_RETURN(const auto memory, SharedMemory::Create(std::max<int64_t>(
                                          extents.total_bytes(), 1)));
  MemoryReservation written(meter);  // Its pages take memory only from then on.
  for (int index = 0; index < manifest.constants_size(); ++index) {
    const ipc::v1::Extent& extent = manifest.constants(index).extent();
    RETURN_IF_ERROR(written.Add(extent.length()));
    memory->Write(extent, std::exchange(runs.constants[index], {}));
  }
  ASSIGN_OR_RETURN(auto model, AssembleModel(manifest, memory));
  RETURN_IF_ERROR(ValidateConstants(*model));
  const int64_t host_bytes =
      extents.total_bytes() + static_cast<int64_t>(manifest.ByteSizeLong());
  return ModelPtr(
      new StoredModel{.region = SharedRegion(memory, std::move(terms)),
                      .model = std::move(model),
                      .constant_bytes = constant_bytes,
                      .host_bytes = host_bytes,
                      .source_bytes = source_bytes});
}

}  // namespace convd
