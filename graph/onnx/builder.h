// Builds a graph, an operator at a time. What has only constants and shapes for
// inputs is computed here instead, by the operator's own Evaluate.
//
// The first error is kept. Every call is safe after it, and means nothing.
#ifndef CONVD_GRAPH_ONNX_BUILDER_H_
#define CONVD_GRAPH_ONNX_BUILDER_H_

#include <functional>
#include <map>
#include <memory>
#include <set>
#include <string>
#include <vector>

#include "common/activation.h"
#include "common/invalid.h"
#include "graph/graph.h"
#include "graph/memory_meter.h"
#include "graph/ops/elementwise.h"
#include "graph/ops/indexing.h"
#include "graph/ops/reduction.h"

namespace convd::importer {

struct MeteredTensor : HostTensor {
  MemoryReservation memory;  // For `data` and `formulas`.
};

struct Dequantized;

// It has either a value of the graph, or elements on the host, or it is a
// sequence of other tensors.
struct Tensor {
  static Tensor OnHost(HostTensor tensor, MemoryReservation memory);

  bool exists() const { return value != nullptr || host || items; }
  // Whether its elements are numbers that no request changes.
  bool is_constant() const { return host && host->formulas.empty(); }

  DataType type = DataType::kFloat32;
  int rank = 0;
  Value* value = nullptr;
  std::shared_ptr<const MeteredTensor> host;
  std::shared_ptr<const std::vector<Tensor>> items;
  std::shared_ptr<const Dequantized> origin;  // See qdq.h.
};

Scalar AtLeastZero(const Scalar& x);
Scalar Product(std::span<const Scalar> factors);

class GraphBuilder {
 public:
  struct Budget {
    int64_t nodes = 0;
    int64_t constant_bytes = 0;
    // Of all that is computed here. The device computes what is past them,
    // once.
    int64_t folded_bytes = 64 << 20;
    double folded_operations = 1 << 28;
  };
  GraphBuilder(Budget budget, std::shared_ptr<MemoryMeter> meter)
      : left_(budget), meter_(std::move(meter)), graph_memory_(meter_) {}

  // Adds to the budget, so that a small file cannot ask for much work.
  void AllowFoldingOf(const TensorDesc& constant) {
    left_.folded_bytes += 128 * constant.elements();
    left_.folded_operations += 128 * static_cast<double>(constant.elements());
  }

  const absl::Status& status() const { return status_; }
  // To look for more errors. The graph is then of no use.
  void ClearStatus();
  Tensor Fail(const absl::Status& status);
  template <typename... Parts>
  Tensor Refuse(const Parts&... parts) {
    return Fail(Invalid(parts...));
  }
  template <typename T>
  T Keep(absl::StatusOr<T> result) {
    Fail(result.status());
    return std::move(result).value_or(T{});
  }

  // All inputs come before any node. A size of -1 is any.
  Tensor AddInput(const std::string& name, const TensorDesc& desc);
  // Names the values since the last call after `name`, and gives `tensor` that
  // very name unless it has one.
  void Name(const Tensor& tensor, const std::string& name);
  void AddOutput(const Tensor& tensor, const std::string& name, Shape declared);
  // Without the nodes that nothing has come to need.
  Graph Finish() &&;

  // On the host if it can be, and otherwise as a node.
  std::vector<Tensor> ApplyAll(const Operator& op,
                               const std::vector<Tensor>& inputs);
  Tensor Apply(const Operator& op, const std::vector<Tensor>& inputs) {
    return ApplyAll(op, inputs)[0];
  }

  // On the host.
  Tensor Make(const TensorDesc& desc,
              const std::function<Scalar(int64_t index)>& element);
  Tensor Number(const Scalar& number, DataType type = DataType::kFloat32);
  Tensor Integer(const Scalar& number) {
    return Number(number, DataType::kInt64);
  }
  Tensor Integers(const Scalars& numbers);
  // The same tensor, as a value of the graph.
  Tensor Uploaded(const Tensor& x);

  // An int64 with no axis as a size, of `low` or more. The caller knows it to
  // be at most `high`. If it comes from data, that ends a stage.
  Scalar ReadSize(const Tensor& x, int64_t low, const Scalar& high);
  // The same for each element of a short list of integers.
  Scalars ReadBack(const Tensor& x);

  // The weights of a layer, or the like. It shares the host's memory.
  ConstantTensor AsConstant(const Tensor& x);

  // A number wherever the model's declared shapes fix it.
  Scalar SizeOf(const Tensor& x, int axis);
  Scalars ShapeOf(const Tensor& x);
  Shape Known(const Scalars& scalars);
  // Counted from the front. After an error it is 0.
  int Axis(int64_t axis, int rank);

  // Short forms of Apply, with ONNX's rules for types.
  Tensor Activate(const Tensor& x, ActivationKind kind,
                  const std::vector<float>& parameters = {});
  Tensor Unary(op::Function kind, const Tensor& x);
  Tensor Binary(op::Function kind, const Tensor& a, Tensor b);
  Tensor Where(const Tensor& condition, const Tensor& a, const Tensor& b);
  // Empty `axes` take all.
  Tensor Reduce(op::Reduction::Kind kind, const Tensor& x, const Shape& axes,
                bool keep_axes = false);
  Tensor Gather(const Tensor& x, const Tensor& indices, int64_t axis = 0,
                op::IndexForm form = op::IndexForm::kSlices);
  // The indices of the true elements of a vector, of which there are at most
  // `most`.
  Tensor IndicesOfTrue(const Tensor& mask, const Scalar& most);
  Tensor Unsqueeze(const Tensor& x, int axis);
  Tensor Without(const Tensor& x, const std::vector<int>& axes);  // Of size 1.
  Tensor Flat(const Tensor& x) { return Reshape(x, {Product(ShapeOf(x))}); }
  // The int64 vector 0, step, 2 * step, ...
  Tensor Iota(const Scalar& count, const Scalar& step = 1) {
    return Range(DataType::kInt64, 0, step, count);
  }
  Tensor Cast(const Tensor& x, DataType type);
  Tensor Reshape(const Tensor& x, const Scalars& shape);
  // With axes of size 1 after its own, to line up with `axis` of `rank`.
  Tensor Along(const Tensor& x, int axis, int rank);
  Tensor Transpose(const Tensor& x, const Shape& axes);
  Tensor Slice(const Tensor& x, int axis, const Scalar& start,
               const Scalar& end, int64_t step = 1);
  Tensor Concat(std::vector<Tensor> inputs, int64_t axis);
  Tensor Expand(const Tensor& x, const Scalars& shape);
  Tensor Range(DataType type, const Scalar& start, const Scalar& step,
               const Scalar& count);

 private:
  // Empty if the host does not compute it.
  std::vector<Tensor> Fold(const Operator& op,
                           const std::vector<Tensor>& inputs);
  std::vector<Tensor> Emit(const Operator& op,
                           const std::vector<Tensor>& inputs);
  Value* OnDevice(const Tensor& x);
  // Replaces each formula that is the same in every request by its number.
  void Simplify(HostTensor& tensor) const;
  bool Spend(int64_t& left, int64_t amount, std::string_view message);
  bool SpendOnFolding(int64_t bytes, MemoryReservation& memory);

  Budget left_;
  const std::shared_ptr<MemoryMeter> meter_;
  MemoryReservation graph_memory_;  // For the nodes' formulas.
  absl::Status status_;
  Graph graph_;
  std::vector<Value*> unnamed_;
  std::set<const Value*> named_;  // They have a name from the file.
  std::map<std::shared_ptr<const MeteredTensor>, Value*> uploaded_;
  std::map<const Value*, Scalars> read_back_;
};

}  // namespace convd::importer

#endif  // CONVD_GRAPH_ONNX_BUILDER_H_
