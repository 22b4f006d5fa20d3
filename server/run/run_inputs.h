// Matches a request's tensors with a model's inputs, and checks them.
#ifndef CONVD_SERVER_RUN_RUN_INPUTS_H_
#define CONVD_SERVER_RUN_RUN_INPUTS_H_

#include <cstdint>
#include <span>
#include <vector>

#include "absl/status/statusor.h"
#include "absl/strings/cord.h"
#include "convd/v1/service.pb.h"
#include "server/memory/staging.h"
#include "server/models/model_interface.h"
#include "server/run/signature.h"

namespace convd {

using Tensors = google::protobuf::RepeatedPtrField<v1::Tensor>;

// A request's inputs, in the graph's order.
struct RunInputs {
  std::vector<TensorDesc> descs;
  std::vector<absl::Cord> data;
  std::vector<size_t> places;  // Of each of the request's tensors among them.
};

// Tensors go by name if any has one, and otherwise by order.
absl::StatusOr<RunInputs> ReadInputs(const v1::Graph& names,
                                     const Tensors& given);
// The signature of such a request, with no cache.
absl::StatusOr<SignaturePtr> InferSignature(const Graph& graph,
                                            const v1::Graph& names,
                                            const Tensors& given,
                                            int64_t max_batch_size);

absl::Status CheckDataLengths(std::span<const absl::Cord> inputs,
                              const Signature& signature);

// For inputs that lie in a client's region, at `offsets` in the request's
// order. Checks that they lie within it, and gives them in the graph's order.
absl::StatusOr<std::vector<Staged>> LocateInputs(
    const RunInputs& inputs, const Signature& signature,
    const RegionPool::Region& region, std::span<const int64_t> offsets);

// Along the batch axis, or 1 if the model has none.
int64_t CountSamples(const ModelInterface& interface,
                     const Signature& signature);
// How many such requests the model's max_batch_size allows in a batch. An error
// if it allows none.
absl::StatusOr<int64_t> BatchLimit(const ModelInterface& interface,
                                   const Signature& signature);

// With their names and shapes, and no data.
Tensors NamedOutputs(const Signature& signature, const v1::Graph& names);

}  // namespace convd

#endif  // CONVD_SERVER_RUN_RUN_INPUTS_H_
