#include "server/models/model_source.h"

#include <utility>

#include "common/sha256.h"
#include "graph/proto/constants.h"

namespace convd {

ModelSource::ModelSource(v1::Graph whole)
    : graph(std::move(whole)), constants(TakeData(graph)) {
  // The graph has no map and no unknown field, so equal graphs serialize alike.
  absl::Cord content(Sha256Hex(graph.SerializeAsCord()));
  for (const absl::Cord& constant : constants) {
    content.Append(digests.emplace_back(Sha256Hex(constant)));
  }
  id = Sha256Hex(content);
}

}  // namespace convd
