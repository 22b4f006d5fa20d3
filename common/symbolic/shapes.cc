// InferNode stays the only judge of a node. Here each free size is replaced by
// an example that the node accepts if it accepts any, so an error for the
// examples is an error for all requests. What is left to say for each operation
// is which sizes of its output depend on the examples.
#include "common/symbolic/shapes.h"

#include <algorithm>
#include <cmath>
#include <utility>

#include "absl/strings/str_cat.h"
#include "common/infer.h"
#include "common/problem.h"
#include "common/status_macros.h"
#include "common/symbolic/extent.h"
#include "common/validate.h"

namespace convd {
namespace {

struct SymbolicValue {
  DataType type = DataType::kFloat32;
  bool constant = false;  // As in Value.
  Extents shape;
};

using SymbolicValues = std::vector<std::optional<SymbolicValue>>;

// With `free` for each size that is not fixed.
Shape ShapeOf(const Extents& extents, int64_t free) {
  Shape shape;
  for (const Extent& extent : extents) {
    const bool known = extent.fixed() && extent.factor >= 1 &&
                       extent.factor <= kMaxTensorElements;
    shape.push_back(known ? static_cast<int64_t>(extent.factor) : free);
  }
  return shape;
}

Extent Fixed(int64_t size) { return {static_cast<double>(size)}; }

// An input size that is large enough for a convolution's or a pool's window.
int64_t RoomFor(const auto& window, int64_t taps, size_t index) {
  const auto at = [&](const Shape& list, int64_t otherwise) {
    return list.empty() ? otherwise : list[index];
  };
  return taps * at(window.dilations, 1) + at(window.pads_before, 0) +
         at(window.pads_after, 0);
}

// Whether [start:end:step] takes at most one cell, whatever the axis's size.
bool TakesOneCell(double start, double end, int64_t step) {
  if (step > 0 && start == -1) return true;
  return (start < 0) == (end < 0) &&
         std::abs(end - start) <= std::abs(static_cast<double>(step));
}

// Each call picks the examples, runs Infer, and gives the output's extents. It
// gets a copy of the operation, in which it replaces formulas by numbers.
class NodeInference {
 public:
  NodeInference(const Node& node, const SymbolicValues& values,
                ExtentAlgebra& algebra)
      : node_(node), values_(values), algebra_(algebra) {
    probe_.operation = node.operation;
    for (const int input : node.inputs) {
      const SymbolicValue& value = *values[input];
      probe_.inputs.push_back(static_cast<int>(examples_.size()));
      examples_.push_back({.desc = {value.type, ShapeOf(value.shape, 1)},
                           .constant = value.constant});
    }
  }

  absl::StatusOr<SymbolicValue> Run() && {
    ASSIGN_OR_RETURN(Extents shape, std::visit(*this, probe_.operation));
    return SymbolicValue{out_.desc.type, out_.constant, std::move(shape)};
  }

  using Result = absl::StatusOr<Extents>;

  Result operator()(Layer& layer) {
    // A residual is judged as an addition, after the layer.
    probe_.inputs = {0};
    const auto* conv = std::get_if<Convolution>(&layer.operation);
    ASSIGN_OR_RETURN(Extents shape, conv != nullptr
                                        ? Convolved(layer, *conv)
                                        : FullyConnectedOutput(layer));
    if (examples_.size() == 1) return shape;
    examples_[0] = out_;
    Example(0) = ShapeOf(shape, 1);
    probe_ = {.operation = op::Elementwise{}, .inputs = {0, 1}};
    RETURN_IF_ERROR(Infer());
    return algebra_.Broadcast(shape, In(1));
  }

  Result operator()(op::Literal& /*literal*/) {
    RETURN_IF_ERROR(Infer());
    return ExampleOutput();
  }

  Result operator()(Activation& /*activation*/) { return SameShape(); }
  Result operator()(op::Normalization& /*norm*/) { return SameShape(); }
  Result operator()(op::LocalResponseNorm& /*norm*/) { return SameShape(); }
  Result operator()(op::Cast& /*cast*/) { return SameShape(); }

  Result operator()(op::Elementwise& map) {
    if (examples_.size() == 1) return SameShape();
    RETURN_IF_ERROR(Infer());
    Extents second = In(1);
    if (map.axis) second.resize(In(0).size() - out_.axes[0]);
    return algebra_.Broadcast(In(0), second);
  }

  Result operator()(op::Pool& pool) {
    const size_t first = pool.layout == Layout::kNchw ? 2 : 1;
    for (size_t i = 0; i < pool.window.size(); ++i) {
      Choose(0, first + i, RoomFor(pool, pool.window[i], i));
    }
    RETURN_IF_ERROR(Infer());
    Extents shape = In(0);
    for (const int axis : out_.axes) {
      shape[axis] =
          OutputSize(axis, pool.window.empty() || shape[axis].fixed());
    }
    return shape;
  }

  Result operator()(op::Reduction& reduction) {
    RETURN_IF_ERROR(Infer());
    Extents shape;
    for (int axis = 0; axis < std::ssize(In(0)); ++axis) {
      if (std::ranges::count(out_.axes, axis) == 0) {
        shape.push_back(In(0)[axis]);
      } else if (reduction.keep_axes) {
        shape.push_back(Fixed(1));
      }
    }
    return shape;
  }

  Result operator()(op::MatMul& /*product*/) {
    const Extents& a = In(0);
    const Extents& b = In(1);
    const int a_own = a.size() == 1 ? 1 : 2;
    const int b_own = b.size() == 1 ? 1 : 2;
    if (!a.empty() && !b.empty()) {
      Choose(0, a.size() - 1, Example(1)[b.size() - b_own]);
      Choose(1, b.size() - b_own, Example(0).back());
    }
    RETURN_IF_ERROR(Infer());
    Extents shape = algebra_.Broadcast({a.begin(), a.end() - a_own},
                                       {b.begin(), b.end() - b_own});
    if (a_own == 2) shape.push_back(a[a.size() - 2]);
    if (b_own == 2) shape.push_back(b.back());
    return shape;
  }

  Result operator()(op::Concat& concat) {
    Extents shape = In(0);
    ASSIGN_OR_RETURN(const auto axes, ResolveAxes({concat.axis}, shape.size()));
    bool all_fixed = true;
    for (size_t input = 0; input < examples_.size(); ++input) {
      if (In(input).size() != shape.size()) continue;
      all_fixed = all_fixed && In(input)[axes[0]].fixed();
      // The sizes are equal: prefer a fixed one, and then the oldest symbol.
      for (size_t axis = 0; axis < shape.size(); ++axis) {
        const Extent& other = In(input)[axis];
        if (other.symbols < shape[axis].symbols) shape[axis] = other;
      }
    }
    shape[axes[0]] = Fixed(1);
    const Shape common = ShapeOf(shape, 1);
    for (size_t input = 0; input < examples_.size(); ++input) {
      for (size_t axis = 0; axis < common.size(); ++axis) {
        Choose(input, axis, common[axis]);
      }
    }
    RETURN_IF_ERROR(Infer());
    shape[axes[0]] = OutputSize(axes[0], all_fixed);
    return shape;
  }

  Result operator()(op::Slice& slice) {
    Extents shape = In(0);
    ASSIGN_OR_RETURN(const auto axes, ResolveAxes(slice.axes, shape.size()));
    std::vector<int> exact;
    for (size_t i = 0; i < axes.size(); ++i) {
      const int axis = axes[i];
      if (!slice.split_totals.empty()) {
        Size& total = slice.split_totals[i];
        const Extent size = Substitute(total, Example(0)[axis]);
        if (!shape[axis].fixed() && ShapeOf({size}, 0)[0] > 0) {
          shape[axis] = size;
          Example(0)[axis] = ShapeOf({size}, 0)[0];
        }
      }
      const Extent start = Substitute(slice.starts[i], 0);
      const Extent end = Substitute(slice.ends[i], 1);
      const bool known = start.fixed() && end.fixed();
      if (known && shape[axis].fixed()) {
        exact.push_back(axis);
        continue;
      }
      const int64_t step = std::exchange(slice.steps[i], 1);
      slice.starts[i] = {0.0};
      slice.ends[i] = {1.0};
      if (known && TakesOneCell(start.factor, end.factor, step)) {
        exact.push_back(axis);
      } else if (!known || !start.Is(0) || step != 1 ||
                 end.factor < kMaxTensorElements) {
        shape[axis] = algebra_.Unknown();
      }
    }
    return InferAxes(std::move(shape), exact);
  }

  Result operator()(op::Pad& pad) {
    Extents shape = In(0);
    ASSIGN_OR_RETURN(const auto axes, ResolveAxes(pad.axes, shape.size()));
    std::vector<int> exact;
    for (size_t i = 0; i < axes.size(); ++i) {
      const Extent before = Substitute(pad.before[i], 0);
      const Extent after = Substitute(pad.after[i], 0);
      if (before.fixed() && after.fixed() && shape[axes[i]].fixed()) {
        exact.push_back(axes[i]);
      } else if (!before.Is(0) || !after.Is(0)) {
        pad.before[i] = pad.after[i] = {0.0};
        shape[axes[i]] = algebra_.Unknown();
      }
    }
    return InferAxes(std::move(shape), exact);
  }

  Result operator()(op::Resize& resize) {
    Extents shape = In(0);
    ASSIGN_OR_RETURN(const auto axes, ResolveAxes(resize.axes, shape.size()));
    const bool sized = !resize.sizes.empty();
    const bool scaled = !resize.scales.empty();
    std::vector<int> exact;
    for (size_t i = 0; i < axes.size(); ++i) {
      Extent& extent = shape[axes[i]];
      const Extent size = sized ? Substitute(resize.sizes[i], 1) : Extent{};
      const Extent scale = scaled ? Substitute(resize.scales[i], 1) : Extent{};
      if (size.fixed() && scale.fixed() && extent.fixed()) {
        exact.push_back(axes[i]);
        continue;
      }
      if (scaled) resize.scales[i] = {1.0};
      if (sized) {
        extent = algebra_.Compute(SizeOperation::kFloor, size);
      } else if (!scale.Is(1)) {
        extent = algebra_.Unknown();
      }
    }
    return InferAxes(std::move(shape), exact);
  }

  Result operator()(op::DepthToSpace& shuffle) {
    const int channels = shuffle.layout == Layout::kNchw ? 1 : 3;
    const int64_t cells = shuffle.block * shuffle.block;
    Choose(0, channels, cells);
    RETURN_IF_ERROR(Infer());
    Extents shape = In(0);
    for (int axis = 1; axis < 4; ++axis) {
      shape[axis] = OutputSize(axis, shape[axis].fixed());
    }
    return shape;
  }

  Result operator()(op::Reshape& reshape) {
    Extents shape;
    for (Size& size : reshape.shape) {
      const size_t axis = shape.size();
      shape.push_back(Substitute(size, 1));
      if (shape[axis].Is(0) && axis < In(0).size()) shape[axis] = In(0)[axis];
    }
    const auto open = std::ranges::find(shape, Fixed(-1));
    const bool has_open = open != shape.end();
    if (has_open) *open = Fixed(1);
    const Extent given = algebra_.Product(shape);
    const Extent total = algebra_.Product(In(0));
    if (given.symbols == total.symbols) {
      // The symbols cancel, so each can be 1.
      for (size_t axis = 0; axis < In(0).size(); ++axis) {
        Choose(0, axis, static_cast<int64_t>(In(0)[axis].factor));
      }
      for (size_t axis = 0; axis < shape.size(); ++axis) {
        if (!shape[axis].fixed()) reshape.shape[axis] = {shape[axis].factor};
      }
    } else {
      reshape.shape = {{-1.0}};
    }
    RETURN_IF_ERROR(Infer());
    if (has_open)
      *open = algebra_.Compute(SizeOperation::kDivide, total, given);
    return shape;
  }

  Result operator()(op::Expand& expand) {
    Extents shape;
    for (Size& size : expand.shape) shape.push_back(Substitute(size, 1));
    RETURN_IF_ERROR(Infer());
    return algebra_.Broadcast(In(0), shape);
  }

  Result operator()(op::Range& range) {
    Substitute(range.start, 0);
    Substitute(range.step, 1);
    const Extent count = Substitute(range.count, 1);
    RETURN_IF_ERROR(Infer());
    return Extents{count};
  }

  Result operator()(op::Transpose& /*transpose*/) {
    RETURN_IF_ERROR(Infer());
    Extents shape;
    for (const int axis : out_.axes) shape.push_back(In(0)[axis]);
    return shape;
  }

 private:
  const Extents& In(size_t input) const {
    return values_[node_.inputs[input]]->shape;
  }
  Shape& Example(size_t input) { return examples_[input].desc.shape; }

  // Sets the example for an axis, if the input has it and it is free.
  void Choose(size_t input, size_t axis, int64_t size) {
    if (axis < In(input).size() && !In(input)[axis].fixed()) {
      Example(input)[axis] = size;
    }
  }

  absl::Status Infer() {
    for (const Value& example : examples_) {
      RETURN_IF_ERROR(ValidateTensor(example.desc, "input"));
    }
    ASSIGN_OR_RETURN(out_, InferNode(probe_, examples_));
    return absl::OkStatus();
  }

  Result SameShape() {
    RETURN_IF_ERROR(Infer());
    return In(0);
  }

  // Gives `shape`, with the sizes that Infer finds on the `exact` axes.
  Result InferAxes(Extents shape, const std::vector<int>& exact) {
    RETURN_IF_ERROR(Infer());
    for (const int axis : exact) shape[axis] = OutputSize(axis, true);
    return shape;
  }

  Extent OutputSize(size_t axis, bool exact) {
    return exact ? Fixed(out_.desc.shape[axis]) : algebra_.Unknown();
  }

  Extents ExampleOutput() const {
    Extents shape;
    for (const int64_t size : out_.desc.shape) shape.push_back(Fixed(size));
    return shape;
  }

  Result Convolved(const Layer& layer, const Convolution& conv) {
    const FilterShape filter = FilterShapeOf(layer);
    const bool nchw = layer.layout == Layout::kNchw;
    const int first = nchw ? 2 : 1;
    Choose(0, nchw ? 1 : filter.rank + 1, filter.all_in_channels);
    for (int i = 0; i < filter.rank; ++i) {
      Choose(0, first + i,
             RoomFor(conv, filter.filter[3 - filter.rank + i], i));
    }
    RETURN_IF_ERROR(Infer());
    Extents shape = ExampleOutput();
    shape[0] = In(0)[0];
    for (int axis = first; axis < first + filter.rank; ++axis) {
      shape[axis] = OutputSize(axis, In(0)[axis].fixed());
    }
    return shape;
  }

  Result FullyConnectedOutput(Layer& layer) {
    const Extents& input = In(0);
    if (input.size() > 1 &&
        !algebra_.Product(std::span(input).subspan(1)).fixed()) {
      Example(0) = {1, FilterShapeOf(layer).all_in_channels};
      layer.operation = FullyConnected{.trained_layout = layer.layout};
    }
    RETURN_IF_ERROR(Infer());
    return Extents{input[0], OutputSize(1, true)};
  }

  // Evaluates a formula, and replaces it by its value, or by `example` if that
  // is not fixed.
  Extent Substitute(Size& size, int64_t example) {
    Extents stack;
    for (const SizeTerm& term : size) {
      if (const auto* number = std::get_if<double>(&term)) {
        stack.push_back({*number});
      } else if (const auto* dimension = std::get_if<Dimension>(&term)) {
        stack.push_back(Measure(*dimension));
      } else {
        const auto operation = std::get<SizeOperation>(term);
        const Extent b = stack.back();
        if (!IsUnary(operation)) stack.pop_back();
        stack.back() = algebra_.Compute(operation, stack.back(), b);
      }
    }
    size = {stack[0].fixed() ? stack[0].factor : static_cast<double>(example)};
    return stack[0];
  }

  Extent Measure(const Dimension& dimension) {
    const auto& value = values_[node_.shape_inputs[dimension.input]];
    if (!value) return algebra_.Unknown();
    const auto axes = ResolveAxes({dimension.axis}, value->shape.size());
    return axes.ok() ? value->shape[axes->front()] : algebra_.Unknown();
  }

  const Node& node_;
  const SymbolicValues& values_;
  ExtentAlgebra& algebra_;
  Node probe_;                   // The node, as InferNode gets it.
  std::vector<Value> examples_;  // The probe's inputs.
  Value out_;                    // The probe's output.
};

}  // namespace

absl::StatusOr<PartialDescs> InferPartialOutputs(const Graph& graph,
                                                 const PartialDescs& inputs) {
  ExtentAlgebra algebra;
  SymbolicValues values;
  bool all_fixed = true;
  for (const std::optional<TensorDesc>& input : inputs) {
    auto& value = values.emplace_back();
    all_fixed = all_fixed && input && std::ranges::count(input->shape, -1) == 0;
    if (!input) continue;
    value = SymbolicValue{.type = input->type};
    for (const int64_t size : input->shape) {
      value->shape.push_back(size == -1 ? algebra.Unknown() : Fixed(size));
    }
  }
  for (size_t index = 0; index < graph.nodes.size(); ++index) {
    const Node& node = graph.nodes[index];
    values.emplace_back();
    const auto is_known = [&](int input) { return values[input].has_value(); };
    if (!std::ranges::all_of(node.inputs, is_known)) continue;
    auto value = NodeInference(node, values, algebra).Run();
    // An example may pass a limit that smaller requests keep.
    if (!all_fixed && absl::IsResourceExhausted(value.status())) continue;
    RETURN_IF_ERROR(InNode(graph, index, value.status()));
    values.back() = *std::move(value);
  }
  PartialDescs outputs;
  for (const int output : graph.outputs) {
    auto& desc = outputs.emplace_back();
    if (const auto& value = values[output]) {
      desc = {value->type, ShapeOf(value->shape, -1)};
    }
  }
  return outputs;
}

absl::Status CheckDeclaredShapes(const Graph& graph) {
  if (graph.input_types.empty()) return absl::OkStatus();
  PartialDescs inputs(graph.input_count);
  bool has_free_size = false;
  for (const auto& [index, type] : graph.input_types) {
    inputs[index] = type.desc;
    has_free_size =
        has_free_size || std::ranges::count(type.desc.shape, -1) > 0;
  }
  const absl::Status status = InferPartialOutputs(graph, inputs).status();
  if (status.ok()) return absl::OkStatus();
  return {status.code(),
          absl::StrCat("the model cannot run on the inputs that it declares",
                       has_free_size ? " (with examples for free sizes)" : "",
                       ": ", status.message())};
}

}  // namespace convd
