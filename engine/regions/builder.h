// What an operator's Lower function works with: the node's tensors, and ways to
// add buffers and regions.
#ifndef CONVD_ENGINE_REGIONS_BUILDER_H_
#define CONVD_ENGINE_REGIONS_BUILDER_H_

#include <utility>
#include <vector>

#include "engine/regions/lazy_tensor.h"
#include "engine/regions/placement.h"
#include "engine/regions/region.h"
#include "graph/graph.h"
#include "graph/shapes.h"

namespace convd {

// A dense tensor in a new buffer of `values`, whose size it fills in.
LazyTensor Allocate(Plan& values, const TensorDesc& desc, const Order& order,
                    Buffer buffer);
// The buffer that the constant of a node is uploaded to.
LazyTensor Upload(Plan& values, const TensorDesc& desc, const Node& node);

class NodeBuilder {
 public:
  struct Subject {
    const Node& node;
    Operands operands;
    std::vector<TensorDesc> outputs;
    std::vector<LazyTensor>& tensors;  // By Value::id.
    const GraphTypes& types;
    Placement& placement;
    bool channels_last = false;  // NCHW convolutions run in NHWC.
  };
  NodeBuilder(Subject subject, Covering& covering)
      : subject_(std::move(subject)), covering_(covering) {}

  const Node& node() const { return subject_.node; }
  const Operands& operands() const { return subject_.operands; }
  // What is assigned to it holds for the input's other readers too.
  LazyTensor& input(size_t index) {
    return subject_.tensors[node().inputs[index]->id];
  }
  const TensorDesc& output(size_t index = 0) const {
    return subject_.outputs[index];
  }
  const GraphTypes& types() const { return subject_.types; }
  bool channels_last() const { return subject_.channels_last; }
  Plan& values() { return covering_.values; }

  LazyTensor Allocate(const TensorDesc& desc, const Order& order) {
    return convd::Allocate(values(), desc, order, {});
  }
  // Room for the node's output: its place in a concatenation, which has
  // margins, or else a new dense tensor.
  LazyTensor Result(const Order& order);
  Region& Add(Region region) {
    return covering_.regions.emplace_back(std::move(region));
  }
  // A region of this node. The views are those of tensors that are not pending.
  template <OperatorProblem T>
  Region& Add(T problem) {
    std::vector<BufferId> inputs;
    for (View& view : problem.from) {
      inputs.push_back(view.buffer);
      view.buffer_bytes = values().buffers[view.buffer].bytes;
    }
    const BufferId output = problem.to.buffer;
    problem.to.buffer_bytes = values().buffers[output].bytes;
    return Add(
        Region{{&node()}, std::move(problem), std::move(inputs), output});
  }

  // These add a region only where they must.
  void Write(const LazyTensor& tensor, const View& to,
             const IntegerWork& integers = {});
  LazyTensor Dense(const LazyTensor& tensor, const Order& order);
  // Dense, but for any margins.
  LazyTensor InRows(const LazyTensor& tensor, const Order& order);
  LazyTensor Settled(const LazyTensor& tensor);  // Not pending.
  LazyTensor Reshaped(const LazyTensor& tensor, const Shape& shape);
  LazyTensor Apply(LazyTensor tensor, const MapStep& step);
  LazyTensor Apply(LazyTensor a, MapStep step, LazyTensor b,
                   const TensorDesc& result);
  // With the shape and the type of the node's output.
  LazyTensor Binary(const LazyTensor& a, op::Function function,
                    const LazyTensor& b) {
    return Apply(a, MapStep::Of(function), b, output());
  }
  LazyTensor Cast(LazyTensor tensor, DataType type);  // By way of float32.

 private:
  void NotePending(LazyTensor& tensor) const;

  Subject subject_;
  Covering& covering_;
};

}  // namespace convd

#endif  // CONVD_ENGINE_REGIONS_BUILDER_H_
