#include "engine/graph/builder.h"

#include <algorithm>

namespace convd {
namespace {

bool Has(const std::vector<int>& axes, int axis) {
  return std::ranges::count(axes, axis) > 0;
}

bool IsFull(const Tensor& tensor) {
  return tensor.steps.size() == Expression::kMaxSteps;
}

}  // namespace

Order Tensor::order() const {
  const auto elements = [&](const View& view) {
    int64_t count = 1;
    for (size_t axis = 0; axis < shape.size(); ++axis) {
      if (view.strides[axis] != 0) count *= shape[axis];
    }
    return count;
  };
  return OrderOf(shape, *std::ranges::max_element(sources, {}, elements));
}

Tensor Transposed(Tensor tensor, const std::vector<int>& axes) {
  const auto permute = [&](Shape& list) {
    const Shape old = list;
    for (size_t axis = 0; axis < axes.size(); ++axis) {
      list[axis] = old[axes[axis]];
    }
  };
  permute(tensor.shape);
  for (View& view : tensor.sources) permute(view.strides);
  return tensor;
}

Tensor Expanded(Tensor tensor, const Shape& shape) {
  for (View& view : tensor.sources) {
    for (size_t axis = 0; axis < tensor.shape.size(); ++axis) {
      if (tensor.shape[axis] == 1) view.strides[axis] = 0;
    }
    view.strides.insert(view.strides.begin(),
                        shape.size() - tensor.shape.size(), 0);
  }
  tensor.shape = shape;
  return tensor;
}

Tensor Sliced(Tensor tensor, const Shape& shape,
              const std::vector<AxisMap>& maps) {
  for (View& view : tensor.sources) {
    for (size_t axis = 0; axis < shape.size(); ++axis) {
      int64_t& stride = view.strides[axis];
      view.offset += stride * static_cast<int64_t>(maps[axis].offset);
      stride *= static_cast<int64_t>(maps[axis].slope);
    }
  }
  tensor.shape = shape;
  return tensor;
}

Tensor Builder::Allocate(const TensorDesc& desc, const Order& order,
                         Buffer buffer) {
  buffer.bytes = desc.bytes();
  const View view{.buffer = plan_.Add(buffer),
                  .type = desc.type,
                  .strides = DenseStrides(desc.shape, order)};
  return {{desc.shape, {view}}, desc.type};
}

Tensor Builder::Constant(const TensorDesc& desc, int node) {
  Program upload;
  upload.Add({Role::kConstant, desc.bytes(), node});
  upload.Add({Role::kOutput, desc.bytes()});
  upload.steps.emplace_back(
      Copy{.from = kInputBuffer, .to = kOutputBuffer, .run = desc.bytes()});
  const View view{
      .buffer = plan_.AddPrepared(std::move(upload)),
      .type = desc.type,
      .strides = DenseStrides(desc.shape, RowMajor(desc.shape.size()))};
  return {{desc.shape, {view}}, desc.type};
}

void Builder::Write(const Tensor& tensor, const View& to) {
  Run(MapJob{tensor, to});
}

Tensor Builder::Dense(const Tensor& tensor, const Order& order) {
  if (!tensor.pending() && IsDense(tensor.shape, tensor.view(), order)) {
    return tensor;
  }
  Tensor dense = Allocate({tensor.type, tensor.shape}, order);
  Write(tensor, dense.view());
  return dense;
}

Tensor Builder::Settled(const Tensor& tensor) {
  return tensor.pending() ? Dense(tensor, tensor.order()) : tensor;
}

Tensor Builder::Apply(Tensor tensor, const Instruction& step) {
  if (IsFull(tensor)) tensor = Settled(tensor);
  tensor.steps.push_back(step);
  return tensor;
}

Tensor Builder::Apply(Tensor a, Instruction step, Tensor b,
                      const TensorDesc& result) {
  // One of the two goes on as it is, and the other must be a plain view.
  const bool swapped = a.steps.empty() && !b.steps.empty();
  if (swapped) std::swap(a, b);
  if (!b.steps.empty()) b = Settled(b);
  if (IsFull(a) || a.sources.size() == Expression::kMaxSources) a = Settled(a);
  a = Expanded(std::move(a), result.shape);
  step.with = static_cast<int>(a.sources.size()) * (swapped ? -1 : 1);
  a.sources.push_back(Expanded(std::move(b), result.shape).view());
  a.steps.push_back(step);
  a.type = result.type;
  return a;
}

Tensor Builder::Cast(Tensor tensor, DataType type) {
  if (type != tensor.type && type != DataType::kFloat32) {
    tensor = Apply(std::move(tensor), Instruction::RoundingTo(type));
  }
  tensor.type = type;
  return tensor;
}

Tensor Builder::ConvertIntegers(const Tensor& tensor, DataType type,
                                const IntegerWork& work) {
  Tensor result = Allocate({type, tensor.shape}, tensor.order());
  Run(MapJob{tensor, result.view(), work});
  return result;
}

Tensor Builder::Reshaped(const Tensor& tensor, const Shape& shape) {
  Tensor result = tensor;
  result.shape = shape;
  for (View& view : result.sources) {
    std::optional<Shape> strides = Restride(tensor.shape, view.strides, shape);
    if (!strides) {
      return Reshaped(Dense(tensor, RowMajor(tensor.shape.size())), shape);
    }
    view.strides = *std::move(strides);
  }
  return result;
}

Tensor Builder::Gathered(const Tensor& tensor, const std::vector<int>& axes) {
  Order order = tensor.order();
  int runs = 0;
  bool inside = false;
  for (const int axis : order) {
    if (tensor.shape[axis] == 1) continue;
    if (!std::exchange(inside, Has(axes, axis)) && inside) ++runs;
  }
  if (runs > 1) {
    std::ranges::stable_partition(order,
                                  [&](int axis) { return Has(axes, axis); });
  }
  return Dense(tensor, order);
}

Tensor Builder::Reduce(const Tensor& gathered, const std::vector<int>& axes,
                       const ReduceOptions& options) {
  TensorDesc desc{options.type, gathered.shape};
  ReduceJob job{.measure = options.measure, .combine = options.combine};
  for (const int axis : axes) job.length *= std::exchange(desc.shape[axis], 1);
  const Order order = gathered.order();
  Tensor result = Allocate(desc, order);
  job.rows = RowsOf(gathered, result, order, axes);
  if (options.centers != nullptr) job.centers = options.centers->view().buffer;
  const float factor = options.mean ? 1 / static_cast<float>(job.length) : 1;
  while (job.parts() > 1) {
    job.rows.to = {plan_.AddScratch(desc.elements() * job.parts() * 4)};
    Run(job);
    job.rows.from = job.rows.to;
    job.length = job.parts();
    job.measure = Measure::kValue;
  }
  job.rows.to = result.view();
  job.factor = factor;
  Run(job);
  return result;
}

Rows RowsOf(const Tensor& from, const Tensor& to, const Order& order,
            const std::vector<int>& axes) {
  Rows rows{from.view(), to.view()};
  for (const int axis : order) {
    if (!Has(axes, axis)) {
      rows.inner *= from.shape[axis];
    } else if (from.shape[axis] > 1 || to.shape[axis] > 1) {
      rows.outer *= std::exchange(rows.inner, 1);
    }
  }
  return rows;
}

}  // namespace convd
