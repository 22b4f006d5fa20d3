// A model as the server holds it.
#ifndef CONVD_SERVER_MODELS_STORED_MODEL_H_
#define CONVD_SERVER_MODELS_STORED_MODEL_H_

#include <cstdint>
#include <memory>
#include <string>

#include "convd/v1/model.pb.h"
#include "graph/model.h"
#include "server/memory/shared_region.h"

namespace convd {

// Valid and immutable. A request holds a pointer to it, so deleting or
// replacing a model never disturbs a request.
struct StoredModel {
  const std::string& id() const { return model->id; }
  const v1::Graph& graph_proto() const {
    return region.terms().model().graph();
  }

  SharedRegion region;
  std::shared_ptr<const Model> model;
  int64_t constant_bytes = 0;
  int64_t host_bytes = 0;    // What it takes in memory.
  int64_t source_bytes = 0;  // Of its constants before the passes, as on disk.
};

using ModelPtr = std::shared_ptr<const StoredModel>;

}  // namespace convd

#endif  // CONVD_SERVER_MODELS_STORED_MODEL_H_
