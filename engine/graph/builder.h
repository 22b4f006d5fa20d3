// Lazy tensors. Elementwise work and changes of view pile up in a tensor, and
// become one pass over memory when something needs its values.
#ifndef CONVD_ENGINE_GRAPH_BUILDER_H_
#define CONVD_ENGINE_GRAPH_BUILDER_H_

#include <utility>
#include <vector>

#include "absl/status/status.h"
#include "engine/device/device_info.h"
#include "engine/ops/kernels.h"
#include "engine/plan/plan.h"

namespace convd {

struct Tensor : Expression {
  DataType type = DataType::kFloat32;

  // Whether its values are in no buffer yet.
  bool pending() const {
    return counts || !steps.empty() || sources[0].type != type;
  }
  const View& view() const { return sources[0]; }
  // That of its largest source.
  Order order() const;
};

// These change only views.
Tensor Transposed(Tensor tensor, const std::vector<int>& axes);
Tensor Expanded(Tensor tensor, const Shape& shape);
Tensor Sliced(Tensor tensor, const Shape& shape,
              const std::vector<AxisMap>& maps);

struct ReduceOptions {
  Combine combine = Combine::kSum;
  Measure measure = Measure::kValue;
  const Tensor* centers = nullptr;  // A float32 reduction of the same tensor.
  bool mean = false;
  DataType type = DataType::kFloat32;
};

// Adds buffers and steps to a plan. After a failure the plan means nothing.
class Builder {
 public:
  Builder(Plan& plan, const DeviceInfo& device)
      : plan_(plan), device_(device) {}

  const absl::Status& status() const { return status_; }

  // A dense tensor in a new buffer, whose size it fills in.
  Tensor Allocate(const TensorDesc& desc, const Order& order,
                  Buffer buffer = {});
  Tensor Constant(const TensorDesc& desc, int node);

  void Write(const Tensor& tensor, const View& to);
  Tensor Dense(const Tensor& tensor, const Order& order);
  Tensor Settled(const Tensor& tensor);  // Not pending.

  Tensor Apply(Tensor tensor, const Instruction& step);
  Tensor Apply(Tensor a, Instruction step, Tensor b, const TensorDesc& result);
  Tensor Cast(Tensor tensor, DataType type);  // By way of float32.
  // Exact, from integers that have no step pending. It takes a pass of its own.
  Tensor ConvertIntegers(const Tensor& tensor, DataType type,
                         const IntegerWork& work);
  Tensor Reshaped(const Tensor& tensor, const Shape& shape);

  // Dense, in an order that has `axes` next to one another.
  Tensor Gathered(const Tensor& tensor, const std::vector<int>& axes);
  // `gathered` is from Gathered. The result keeps `axes`, with size 1.
  Tensor Reduce(const Tensor& gathered, const std::vector<int>& axes,
                const ReduceOptions& options);

  template <typename Job>
  void Run(const Job& job) {
    absl::StatusOr<Dispatch> dispatch = KernelFor(job, device_);
    status_.Update(dispatch.status());
    if (dispatch.ok()) plan_.steps.emplace_back(*std::move(dispatch));
  }

 private:
  Plan& plan_;
  const DeviceInfo& device_;
  absl::Status status_;
};

// Of two dense tensors of one order, which differ only on the adjacent `axes`.
Rows RowsOf(const Tensor& from, const Tensor& to, const Order& order,
            const std::vector<int>& axes);

}  // namespace convd

#endif  // CONVD_ENGINE_GRAPH_BUILDER_H_
