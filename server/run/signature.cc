#include "server/run/signature.h"

#include <algorithm>
#include <utility>

#include "common/invalid.h"
#include "common/status_macros.h"
#include "graph/batching.h"
#include "graph/shapes.h"

namespace convd {
namespace {

constexpr size_t kMostSignatures = 4096;
// Larger requests keep a device busy by themselves.
constexpr int64_t kBatchBytes = 32 << 20;

// The most that an output may take if its size depends on the data.
constexpr int64_t kMostRoomBytes = 128 << 20;

// A run goes in halves if its inputs take long enough to copy and upload to pay
// for twice the launches, and for kernels that are less efficient on half a
// batch. Its outputs must be small, since they are copied to be joined.
constexpr int64_t kLeastHalvedInputBytes = 8 << 20;
constexpr double kMostHalvedOperationsPerByte = 30'000;
constexpr int64_t kMostHalvedOutputBytes = 1 << 20;

TensorDesc RoomFor(const TensorType& output) {
  if (IsFixed(output.shape)) return output.desc();
  const int64_t most = kMostRoomBytes / SizeOf(output.element);
  double elements = 1;
  for (const Dim& size : output.shape) elements *= size.high();
  return {output.element,
          {static_cast<int64_t>(
              std::clamp<double>(elements, 0, static_cast<double>(most)))}};
}

// At least 2, or else an error that says why such requests run alone.
absl::StatusOr<int64_t> CapacityOf(const Graph& graph, const Signature& one,
                                   int64_t max_batch_size) {
  RETURN_IF_ERROR(CheckBatchable(graph, one.inputs));
  const int64_t by_samples = max_batch_size / one.inputs[0].shape[0];
  const int64_t by_bytes =
      kBatchBytes / (BytesOf(one.inputs) + BytesOf(one.outputs));
  if (by_samples < 2) {
    return Invalid("two such requests would pass --max-batch-size, which is ",
                   max_batch_size);
  }
  if (by_bytes < 2) {
    return Invalid("two such requests would pass ", kBatchBytes >> 20, " MiB");
  }
  RETURN_IF_ERROR(CheckJoinable(graph, one.inputs, 2));
  int64_t count = 2;
  while (2 * count <= std::min(by_samples, by_bytes) &&
         CheckJoinable(graph, one.inputs, 2 * count).ok()) {
    count *= 2;
  }
  return count;
}

absl::StatusOr<Signature> SignatureOf(const Graph& graph,
                                      std::vector<TensorDesc> inputs,
                                      int64_t max_batch_size) {
  ASSIGN_OR_RETURN(const auto types, GraphTypes::OfRequest(graph, inputs));
  Signature signature{.key = KeyOf(inputs),
                      .inputs = std::move(inputs),
                      .output_shapes = types.Outputs(),
                      .operations = types.Operations()};
  for (const Value* output : graph.outputs())
    signature.outputs.push_back(RoomFor(types[output]));
  const auto capacity = CapacityOf(graph, signature, max_batch_size);
  signature.capacity = capacity.value_or(1);
  signature.not_batched_reason = capacity.status().message();
  return signature;
}

SignaturePtr HalfOf(const Graph& graph, const Signature& whole,
                    int64_t max_batch_size) {
  const int64_t bytes = BytesOf(whole.inputs);
  // --max-batch-size=1 promises results that do not vary with the load.
  if (max_batch_size == 1 || bytes < kLeastHalvedInputBytes ||
      BytesOf(whole.outputs) > kMostHalvedOutputBytes ||
      whole.operations >
          kMostHalvedOperationsPerByte * static_cast<double>(bytes) ||
      !CheckBatchable(graph, whole.inputs).ok() ||
      whole.inputs[0].shape[0] % 2 != 0) {
    return nullptr;
  }
  std::vector<TensorDesc> inputs = whole.inputs;
  for (TensorDesc& input : inputs) input.shape[0] /= 2;
  if (!CheckJoinable(graph, inputs, 2).ok()) return nullptr;
  auto half = SignatureOf(graph, std::move(inputs), max_batch_size);
  return half.ok() ? std::make_shared<const Signature>(*std::move(half))
                   : nullptr;
}

}  // namespace

std::vector<TensorDesc> Joined(std::vector<TensorDesc> tensors, int64_t count) {
  for (TensorDesc& tensor : tensors) {
    if (count > 1)
      tensor.shape[0] *= count;  // A lone request's may have no axis.
  }
  return tensors;
}

int64_t BytesOf(std::span<const TensorDesc> tensors) {
  int64_t bytes = 0;
  for (const TensorDesc& tensor : tensors) bytes += tensor.bytes();
  return bytes;
}

absl::StatusOr<SignaturePtr> InferSignature(const Graph& graph,
                                            std::vector<TensorDesc> inputs,
                                            int64_t max_batch_size) {
  ASSIGN_OR_RETURN(Signature signature,
                   SignatureOf(graph, std::move(inputs), max_batch_size));
  signature.half = HalfOf(graph, signature, max_batch_size);
  return std::make_shared<const Signature>(std::move(signature));
}

absl::StatusOr<SignaturePtr> SignatureCache::Infer(
    const Model& model, std::vector<TensorDesc> inputs) {
  const std::string key = model.id + KeyOf(inputs);
  MutexLock lock(mutex_);
  if (const auto found = known_.find(key); found != known_.end())
    return found->second;
  lock.unlock();
  ASSIGN_OR_RETURN(
      SignaturePtr signature,
      InferSignature(model.graph, std::move(inputs), max_batch_size_));
  lock.lock();
  if (known_.size() == kMostSignatures) known_.clear();
  return known_[key] = std::move(signature);
}

}  // namespace convd
