// How a named model looks to callers of the Open Inference Protocol: what its
// graph says, and what a config.pbtxt adds to that.
#ifndef CONVD_SERVER_MODELS_MODEL_INTERFACE_H_
#define CONVD_SERVER_MODELS_MODEL_INTERFACE_H_

#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "common/layer.h"
#include "common/tensor.h"
#include "server/models/picture_input.h"
#include "server/models/stored_model.h"

namespace convd {

struct TensorInterface {
  std::string name;
  TensorDesc desc;  // With any batch axis. A size of -1 is any.
  // The graph's own shape, if callers see another. Both have as many -1, which
  // stand for the same sizes, in order.
  std::optional<Shape> reshape;

  // For an input.
  std::optional<Layout> format;         // Only for clients to read.
  std::optional<PictureInput> picture;  // Set if it takes files too.
  bool is_listed_as_bytes = false;      // `desc.shape` then counts files.

  // For an output: the name of each class.
  std::vector<std::string> labels;
  std::string label_file;
};

struct ModelInterface {
  std::vector<TensorInterface> inputs;  // In the graph's order.
  std::vector<TensorInterface> outputs;
  bool has_batch_axis = false;
  // The most samples in a request or a batch. With 0 there is no batch axis to
  // limit, and requests are not joined.
  std::optional<int64_t> max_batch_size;
  std::map<std::string, std::string> parameters;  // Only for clients to read.
  // Each is the inputs of a request that is tuned before the model serves.
  std::vector<std::vector<TensorDesc>> tuned_inputs;
};

// That of a model with no configuration.
ModelInterface InterfaceOf(const StoredModel& model);

// Whether `shape` has the rank of `pattern`, and its size wherever that is
// not -1.
bool Fits(const Shape& shape, const Shape& pattern);

// `to`, with the sizes that `shape` has where `from` has -1. `shape` must fit
// `from`.
Shape Reshaped(const Shape& shape, const Shape& from, Shape to);

}  // namespace convd

#endif  // CONVD_SERVER_MODELS_MODEL_INTERFACE_H_
