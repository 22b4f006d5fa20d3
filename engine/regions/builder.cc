#include "engine/regions/builder.h"

#include <optional>

namespace convd {
namespace {

bool IsFull(const LazyTensor& tensor) {
  return tensor.steps.size() == MapProblem::kMaxSteps;
}

LazyTensor InBuffer(BufferId buffer, const TensorDesc& desc,
                    const Order& order) {
  return {desc.type,
          desc.shape,
          {{.buffer = buffer,
            .type = desc.type,
            .strides = DenseStrides(desc.shape, order)}}};
}

}  // namespace

LazyTensor Allocate(Plan& values, const TensorDesc& desc, const Order& order,
                    Buffer buffer) {
  buffer.bytes = desc.bytes();
  return InBuffer(values.Add(buffer), desc, order);
}

LazyTensor Upload(Plan& values, const TensorDesc& desc, const Node& node) {
  Program upload;
  upload.Add({Role::kConstant, desc.bytes(), node.id});
  upload.Add({Role::kOutput, desc.bytes()});
  upload.steps.emplace_back(
      Copy{.from = kInputBuffer, .to = kOutputBuffer, .run = desc.bytes()});
  return InBuffer(values.AddPrepared(std::move(upload)), desc,
                  RowMajor(desc.shape.size()));
}

LazyTensor NodeBuilder::Result(const Order& order) {
  std::optional<LazyTensor> place =
      subject_.placement.Claim(node().output(), order, values());
  return place ? *std::move(place) : Allocate(output(), order);
}

void NodeBuilder::NotePending(LazyTensor& tensor) const {
  if (tensor.nodes.empty() || tensor.nodes.back() != &node())
    tensor.nodes.push_back(&node());
}

void NodeBuilder::Write(const LazyTensor& tensor, const View& to,
                        const IntegerWork& integers) {
  Region& region = Add(MapProblem{tensor.sources, to, tensor.shape,
                                  tensor.steps, tensor.counts, integers});
  if (!tensor.nodes.empty()) region.nodes = tensor.nodes;
}

LazyTensor NodeBuilder::Dense(const LazyTensor& tensor, const Order& order) {
  if (!tensor.pending() && IsDense(tensor.shape, tensor.view(), order))
    return tensor;
  LazyTensor dense = Allocate({tensor.type, tensor.shape}, order);
  Write(tensor, dense.view());
  return dense;
}

LazyTensor NodeBuilder::InRows(const LazyTensor& tensor, const Order& order) {
  return MarginsOf(tensor, order) ? tensor : Dense(tensor, order);
}

LazyTensor NodeBuilder::Settled(const LazyTensor& tensor) {
  return tensor.pending() ? Dense(tensor, tensor.order()) : tensor;
}

LazyTensor NodeBuilder::Reshaped(const LazyTensor& tensor, const Shape& shape) {
  std::optional<LazyTensor> view = Restrided(tensor, shape);
  if (!view) view = Restrided(Dense(tensor, RowMajor(tensor.rank())), shape);
  return *std::move(view);
}

LazyTensor NodeBuilder::Apply(LazyTensor tensor, const MapStep& step) {
  if (IsFull(tensor)) tensor = Settled(tensor);
  tensor.steps.push_back(step);
  NotePending(tensor);
  return tensor;
}

LazyTensor NodeBuilder::Apply(LazyTensor a, MapStep step, LazyTensor b,
                              const TensorDesc& result) {
  // One of the two goes on as it is, and the other must be a plain view.
  const bool swapped = a.steps.empty() && !b.steps.empty();
  if (swapped) std::swap(a, b);
  if (!b.steps.empty()) b = Settled(b);
  if (IsFull(a) || a.sources.size() == MapProblem::kMaxSources) a = Settled(a);
  a = Expanded(std::move(a), result.shape);
  step.with = static_cast<int>(a.sources.size()) * (swapped ? -1 : 1);
  a.sources.push_back(Expanded(std::move(b), result.shape).view());
  a.steps.push_back(step);
  a.type = result.type;
  NotePending(a);
  return a;
}

LazyTensor NodeBuilder::Cast(LazyTensor tensor, DataType type) {
  if (type == tensor.type) return tensor;
  if (type != DataType::kFloat32)
    tensor = Apply(std::move(tensor), MapStep::RoundingTo(type));
  tensor.type = type;
  NotePending(tensor);
  return tensor;
}

}  // namespace convd
