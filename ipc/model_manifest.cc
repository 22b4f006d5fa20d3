#include "ipc/model_manifest.h"

#include <utility>

#include "common/status_macros.h"
#include "graph/proto/constants.h"
#include "graph/proto/reader.h"

namespace convd {

absl::StatusOr<std::shared_ptr<const Model>> AssembleModel(
    ipc::v1::Model manifest, std::shared_ptr<const SharedMemory> memory) {
  auto model = std::make_shared<Model>();
  model->id = manifest.id();
  ASSIGN_OR_RETURN(model->graph, ReadGraph(manifest.graph()));
  model->constants.resize(model->graph.nodes().size());
  int index = 0;
  for (const ConstantField& field : ConstantsOf(*manifest.mutable_graph())) {
    const ipc::v1::Constant& constant = manifest.constants(index++);
    model->constants[field.node][field.slot] = {
        .bytes = memory->At(constant.extent()), .digest = constant.digest()};
  }
  model->storage = std::move(memory);
  return model;
}

}  // namespace convd
