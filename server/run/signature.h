// What follows from a model and the descriptors of a request's inputs.
#ifndef CONVD_SERVER_RUN_SIGNATURE_H_
#define CONVD_SERVER_RUN_SIGNATURE_H_

#include <cstdint>
#include <memory>
#include <span>
#include <string>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "absl/status/statusor.h"
#include "common/mutex.h"
#include "graph/model.h"

namespace convd {

struct Signature {
  std::string key;  // Equal for equal inputs.
  // In the graph's order.
  std::vector<TensorDesc> inputs;
  // For one whose size depends on the data: a vector with the room that it
  // gets.
  std::vector<TensorDesc> outputs;
  std::vector<TensorDesc> output_shapes;  // With -1 for each such size.
  double operations = 0;
  // How many such requests may be joined along axis 0: a power of two.
  int64_t capacity = 1;
  std::string not_batched_reason;  // Why `capacity` is 1, if it is.
  // That of either half of the batch, if a run gains from starting on its first
  // half while the second is being copied. Otherwise null.
  std::shared_ptr<const Signature> half;
};

using SignaturePtr = std::shared_ptr<const Signature>;

int64_t BytesOf(std::span<const TensorDesc> tensors);
// Those of `count` requests, joined along axis 0.
std::vector<TensorDesc> Joined(std::vector<TensorDesc> tensors, int64_t count);

absl::StatusOr<SignaturePtr> InferSignature(const Graph& graph,
                                            std::vector<TensorDesc> inputs,
                                            int64_t max_batch_size);

// Spares a network's requests the walk through its graph. Thread-safe.
class SignatureCache {
 public:
  explicit SignatureCache(int64_t max_batch_size)
      : max_batch_size_(max_batch_size) {}

  absl::StatusOr<SignaturePtr> Infer(const Model& model,
                                     std::vector<TensorDesc> inputs);

 private:
  const int64_t max_batch_size_;
  Mutex mutex_;
  absl::flat_hash_map<std::string, SignaturePtr> known_ ABSL_GUARDED_BY(mutex_);
};

}  // namespace convd

#endif  // CONVD_SERVER_RUN_SIGNATURE_H_
