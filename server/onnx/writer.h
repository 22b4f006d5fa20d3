// Writes a graph, an operation at a time. What has only constants and shapes
// for inputs is computed here instead.
//
// The first error is kept. Every call is safe after it, and means nothing.
#ifndef CONVD_SERVER_ONNX_WRITER_H_
#define CONVD_SERVER_ONNX_WRITER_H_

#include <cstdint>
#include <functional>
#include <map>
#include <memory>
#include <string>
#include <utility>
#include <vector>

#include "absl/status/statusor.h"
#include "common/invalid.h"
#include "convd/v1/model.pb.h"
#include "server/onnx/host.h"

namespace convd::importer {

// On the host, or else on the device, where its shape is not known.
struct Value {
  DataType type = DataType::kFloat32;
  int rank = 0;
  int id = -1;
  std::shared_ptr<const Host> host;
};

using Scalars = std::vector<Scalar>;

class Writer {
 public:
  struct Budget {
    int64_t nodes = 0;
    int64_t constant_bytes = 0;
    int64_t folded_bytes = 64 << 20;  // Of all tensors that are computed here.
  };

  Writer(Budget budget, std::shared_ptr<MemoryMeter> meter)
      : left_(budget), meter_(std::move(meter)), graph_memory_(meter_) {}

  // Adds to the budget, so that a small file cannot ask for much work.
  void AllowFoldingOf(const TensorDesc& constant) {
    left_.folded_bytes += 24 * constant.elements();
  }

  const absl::Status& status() const { return status_; }
  Value Fail(const absl::Status& status);
  template <typename... Parts>
  Value Refuse(const Parts&... parts) {
    return Fail(Invalid(parts...));
  }
  template <typename T>
  T Keep(absl::StatusOr<T> result) {
    Fail(result.status());
    return std::move(result).value_or(T{});
  }

  // All inputs come before any node.
  Value AddInput(const std::string& name, DataType type, int rank);
  // Calls the nodes since the last time after `name`, and gives it to `value`
  // if that is one of them.
  void Name(const Value& value, const std::string& name);
  void AddOutput(const Value& value, const std::string& name);
  v1::Graph Finish() &&;

  // On the host.
  Value Make(const TensorDesc& desc,
             const std::function<Scalar(int64_t index)>& element);
  Value Number(double number);  // float32
  Scalar SizeOf(const Value& x, int axis);
  Scalars ShapeOf(const Value& x);
  Shape Known(const Scalars& scalars);
  // Counted from the front. After an error it is 0.
  int Axis(int64_t axis, int rank);
  // Of host values, which broadcast.
  Value Zip(const std::vector<Value>& inputs, DataType type,
            const std::function<Scalar(const Scalars&)>& element);

  // On the device. `node` has its operation, and sizes from SetSize.
  Value Emit(v1::Node node, const std::vector<Value>& inputs, DataType type,
             int rank);
  Value Emit(v1::Node node, const Value& x) {
    return Emit(std::move(node), {x}, x.type, x.rank);
  }
  void SetSize(const Scalar& scalar, v1::Size& size);
  void SetTensor(const Value& constant, v1::Tensor& tensor);
  Value Activate(const Value& x, v1::ActivationKind kind,
                 const std::vector<float>& parameters = {});
  Value Reduce(const Value& x, v1::ReductionKind kind, const Shape& axes,
               bool keep_axes, bool last_index = false);

  // On either.
  Value Unary(v1::ElementwiseKind kind, const Value& x);
  Value Binary(v1::ElementwiseKind kind, Value a, Value b);
  Value Cast(const Value& x, DataType type);
  Value Reshape(const Value& x, const Scalars& shape);
  // With axes of size 1 after its own, to line up with `axis` of `rank`.
  Value Along(const Value& x, int axis, int rank);
  Value Transpose(const Value& x, const Shape& axes);
  Value Slice(const Value& x, int axis, const Scalar& start, const Scalar& end,
              int64_t step = 1);
  // Parts that must cover the axis exactly.
  std::vector<Value> Split(const Value& x, int axis, const Scalars& sizes);
  Value Concat(std::vector<Value> inputs, int64_t axis);
  Value Expand(const Value& x, const Scalars& shape);
  Value Range(DataType type, const Scalar& start, const Scalar& step,
              const Scalar& count);

 private:
  struct Entry {
    v1::Node node;
    std::vector<int> inputs;
    std::vector<int> shape_inputs;
    std::string base;  // For a name, if it gets none.
  };

  int OnDevice(const Value& value);
  Value EmitSlice(const Value& x, int axis, const Scalar& start,
                  const Scalar& end, int64_t step, const Scalar* split_total);
  Value Strided(const Value& x, const Shape& shape, int64_t offset,
                const Shape& strides);
  bool Spend(int64_t& left, int64_t amount, std::string_view message);

  Budget left_;
  const std::shared_ptr<MemoryMeter> meter_;
  MemoryReservation graph_memory_;  // For the nodes' formulas of sizes.
  absl::Status status_;
  v1::Graph graph_;
  std::vector<Entry> entries_;  // By id.
  size_t named_ = 0;
  std::vector<int> measured_;  // By the sizes of the node to come.
  std::map<std::shared_ptr<const Host>, int> uploaded_;
};

Value OnHost(Host host);

}  // namespace convd::importer

#endif  // CONVD_SERVER_ONNX_WRITER_H_
