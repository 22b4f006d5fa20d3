// What a model takes and gives, for clients that must be told in advance.
#ifndef CONVD_SERVER_MODELS_MODEL_TYPES_H_
#define CONVD_SERVER_MODELS_MODEL_TYPES_H_

#include <vector>

#include "graph/model.h"

namespace convd {

// A size of -1 is any.
struct ModelTypes {
  std::vector<TensorDesc> inputs;
  std::vector<TensorDesc> outputs;  // Empty if `inputs` do not fit the model.
  bool batchable = false;
};

// An input that the graph does not declare is as the first layer to read it
// wants, or else float32 [-1].
ModelTypes TypesOf(const Graph& graph);

}  // namespace convd

#endif  // CONVD_SERVER_MODELS_MODEL_TYPES_H_
