#include "engine/graph/lower.h"

#include <algorithm>
#include <cmath>
#include <utility>

#include "common/status_macros.h"
#include "common/validate.h"
#include "common/values.h"
#include "engine/graph/builder.h"

namespace convd {
namespace {

using Kind = op::Elementwise::Kind;

Order ChannelsLast(size_t rank) {
  Order order = RowMajor(rank);
  std::rotate(order.begin() + 1, order.begin() + 2, order.end());
  return order;
}

Instruction Linear(double scale, double shift) {
  return Instruction::Of({ActivationKind::kLinear, static_cast<float>(scale),
                          static_cast<float>(shift)});
}

// Each call gives the output of one node.
class Lowering {
 public:
  Lowering(const Graph& graph, std::span<const Value> values,
           const DeviceInfo& device)
      : graph_(graph),
        values_(values),
        channels_last_(RunsChannelsLast(graph)),
        build_(result_.operators, device) {}

  absl::StatusOr<Lowered> Run() && {
    std::vector<int> uses(values_.size());
    for (const Node& node : graph_.nodes) {
      for (const int input : node.inputs) ++uses[input];
    }
    for (const int output : graph_.outputs) ++uses[output];
    for (int input = 0; input < graph_.input_count; ++input) {
      const TensorDesc& desc = values_[input].desc;
      tensors_.push_back(build_.Allocate(desc, RowMajor(desc.shape.size()),
                                         {Role::kInput, 0, input}));
    }
    for (; index_ < std::ssize(graph_.nodes); ++index_) {
      const int value = graph_.input_count + index_;
      Tensor tensor = std::visit(*this, node().operation);
      const auto output = std::ranges::find(graph_.outputs, value);
      if (output != graph_.outputs.end()) {
        tensor = Deliver(tensor, output - graph_.outputs.begin());
      }
      tensors_.push_back(uses[value] > 1 ? build_.Settled(tensor) : tensor);
      result_.step_nodes.resize(result_.operators.steps.size(), index_);
      RETURN_IF_ERROR(InNode(graph_, index_, build_.status()));
    }
    return std::move(result_);
  }

  Tensor operator()(const Layer& layer) {
    auto [problem, desc] = *Resolve(layer, values_[node().inputs[0]].desc);
    const auto order = [&](const Shape& shape) {
      return problem.layout == layer.layout ||
                     std::holds_alternative<FullyConnected>(layer.operation)
                 ? RowMajor(shape.size())
                 : ChannelsLast(shape.size());
    };
    if (channels_last_) problem.layout = Layout::kNhwc;
    // Kept, for the other layers that read it.
    Input(0) = build_.Dense(Input(0), order(Input(0).shape));
    LayerCall call{.node = index_, .input = Input(0).view().buffer};
    // A residual that widens the output cannot go in the epilogue.
    const bool apart = desc != out().desc;
    if (apart) {
      problem.activation = {};
    } else if (node().inputs.size() > 1) {
      problem.residual = true;
      const Tensor residual =
          Expanded(build_.Cast(Input(1), desc.type), desc.shape);
      call.residual = {build_.Dense(residual, order(desc.shape)).view().buffer};
    }
    Tensor output = build_.Allocate(desc, order(desc.shape));
    call.problem = problem;
    call.output = output.view().buffer;
    call.before_step = result_.operators.steps.size();
    result_.layers.push_back(std::move(call));
    if (!apart) return output;
    return build_.Apply(Binary(output, Kind::kAdd, Input(1)),
                        Instruction::Of(layer.activation));
  }

  Tensor operator()(const op::Literal& literal) {
    return build_.Constant(literal.desc, index_);
  }

  Tensor operator()(const Activation& activation) {
    return build_.Apply(Input(0), Instruction::Of(activation));
  }

  Tensor operator()(const op::Elementwise& map) {
    if (node().inputs.size() == 1) {
      return build_.Apply(Input(0), Instruction::Of(map.kind));
    }
    Tensor second = Input(1);
    if (map.axis) {
      Shape shape = second.shape;
      shape.resize(Input(0).shape.size() - out().axes[0], 1);
      second = build_.Reshaped(second, shape);
    }
    if (IsFloat(out().desc.type)) return Binary(Input(0), map.kind, second);
    const auto as = [&](const Tensor& tensor, DataType type) {
      Tensor bits = build_.Settled(tensor);
      bits.type = bits.sources[0].type = type;
      return bits;
    };
    const Tensor first = as(Input(0), DataType::kFloat32);
    return as(build_.Apply(first, Instruction::AddingIntegers(),
                           as(second, DataType::kFloat32),
                           {DataType::kFloat32, out().desc.shape}),
              DataType::kInt32);
  }

  Tensor operator()(const op::Pool& pool) {
    const std::vector<int>& axes = out().axes;
    const bool average = pool.kind == op::Pool::Kind::kAverage;
    if (pool.window.empty()) {
      return build_.Reduce(build_.Gathered(Input(0), axes), axes,
                           {.combine = average ? Combine::kSum : Combine::kMax,
                            .mean = average,
                            .type = out().desc.type});
    }
    const size_t rank = axes.size() + 2;
    const bool turned = pool.layout == Layout::kNchw && Input(0).shape[1] > 1 &&
                        Input(0).view().strides[1] == 1;
    const Order order = turned ? ChannelsLast(rank) : RowMajor(rank);
    const Tensor input = build_.Dense(Input(0), order);
    Tensor output = build_.Allocate(out().desc, order);
    PoolJob job{.rows = RowsOf(input, output, order, axes),
                .average = average,
                .counts_padding = pool.count_padding};
    for (size_t i = 0; i < axes.size(); ++i) {
      const size_t slot = 3 - axes.size() + i;
      const AxisMap& map = out().maps[axes[i]];
      job.input[slot] = input.shape[axes[i]];
      job.output[slot] = output.shape[axes[i]];
      job.window[slot] = pool.window[i];
      job.stride[slot] = static_cast<int64_t>(map.slope);
      job.dilation[slot] = pool.dilations.empty() ? 1 : pool.dilations[i];
      job.pad[slot] = static_cast<int64_t>(-map.offset);
      job.padded_end[slot] = map.padded_end;
    }
    build_.Run(job);
    return output;
  }

  Tensor operator()(const op::Normalization& norm) {
    const std::vector<int>& axes = out().axes;
    const Tensor x = build_.Gathered(Input(0), axes);
    const bool standard = norm.kind == op::Normalization::Kind::kStandard;
    const Tensor center =
        build_.Reduce(x, axes,
                      {.combine = standard ? Combine::kSum : Combine::kMax,
                       .mean = standard});
    Tensor spread = build_.Reduce(
        x, axes,
        {.measure = standard ? Measure::kSquaredDistance : Measure::kExp,
         .centers = &center,
         .mean = standard});
    Tensor y = Binary(x, Kind::kSubtract, center);
    if (norm.kind == op::Normalization::Kind::kLogSoftmax) {
      return Binary(y, Kind::kSubtract,
                    build_.Apply(spread, Instruction::Of(Kind::kLog)));
    }
    if (standard) {
      spread = build_.Apply(build_.Apply(spread, Linear(1, norm.epsilon)),
                            Instruction::Of({ActivationKind::kSqrt}));
    } else {
      y = build_.Apply(y, Instruction::Of(Kind::kExp));
    }
    return Binary(y, Kind::kDivide, spread);
  }

  Tensor operator()(const op::LocalResponseNorm& norm) {
    const Tensor x = build_.Settled(Input(0));
    const Order order = x.order();
    const Tensor squares =
        build_.Dense(build_.Apply(build_.Cast(x, DataType::kFloat32),
                                  Instruction::Of({ActivationKind::kSquare})),
                     order);
    Tensor y = build_.Allocate({DataType::kFloat32, x.shape}, order);
    const int64_t channels = x.shape[out().axes[0]];
    build_.Run(PoolJob{.rows = RowsOf(squares, y, order, out().axes),
                       .average = true,
                       .counts_padding = true,
                       .input = {1, 1, channels},
                       .output = {1, 1, channels},
                       .window = {1, 1, norm.size},
                       .pad = {0, 0, (norm.size - 1) / 2},
                       .padded_end = {1, 1, channels + norm.size}});
    for (const Instruction& step :
         {Linear(norm.alpha, norm.bias), Instruction::Of(Kind::kLog),
          Linear(-norm.beta, 0), Instruction::Of(Kind::kExp)}) {
      y = build_.Apply(std::move(y), step);
    }
    return Binary(y, Kind::kMultiply, x);
  }

  Tensor operator()(const op::Reduction& reduction) {
    using enum op::Reduction::Kind;
    const std::vector<int>& axes = out().axes;
    const Tensor x = build_.Gathered(Input(0), axes);
    const auto kind = reduction.kind;
    ReduceOptions options{.mean = kind == kMean};
    if (kind == kMax || kind == kArgMax) options.combine = Combine::kMax;
    if (kind == kMin || kind == kArgMin) options.combine = Combine::kMin;
    Tensor best;
    if (reduction.finds_index()) {
      best = build_.Reduce(x, axes, options);
      options = {
          .combine = reduction.last_index ? Combine::kMax : Combine::kMin,
          .measure = Measure::kRowIfEqual,
          .centers = &best};
    }
    options.type = out().desc.type;
    return build_.Reshaped(build_.Reduce(x, axes, options), out().desc.shape);
  }

  Tensor operator()(const op::MatMul& /*product*/) {
    Tensor a = build_.Settled(Input(0));
    Tensor b = build_.Settled(Input(1));
    Shape shape = out().desc.shape;
    if (b.shape.size() == 1) {
      b = build_.Reshaped(b, {b.shape[0], 1});
      shape.push_back(1);
    }
    if (a.shape.size() == 1) shape.insert(shape.end() - 1, 1);
    const int64_t depth = a.shape.back();
    const auto with_depth_at = [&](const Tensor& operand, int from_end) {
      Shape sizes = shape;
      sizes[sizes.size() - from_end] = depth;
      return Expanded(operand, sizes).view();
    };
    const Tensor output =
        build_.Allocate({out().desc.type, shape}, RowMajor(shape.size()));
    build_.Run(MatMulJob{shape, depth, with_depth_at(a, 1), with_depth_at(b, 2),
                         output.view()});
    return build_.Reshaped(output, out().desc.shape);
  }

  Tensor operator()(const op::Concat& /*concat*/) {
    const int axis = out().axes[0];
    const int largest = *std::ranges::max_element(
        node().inputs, {},
        [&](int input) { return tensors_[input].shape[axis]; });
    Tensor output = build_.Allocate(out().desc, tensors_[largest].order());
    View part = output.view();
    for (const int input : node().inputs) {
      build_.Write(tensors_[input], part);
      part.offset += tensors_[input].shape[axis] * part.strides[axis];
    }
    return output;
  }

  Tensor operator()(const op::Slice& /*slice*/) {
    return Sliced(Input(0), out().desc.shape, out().maps);
  }

  Tensor operator()(const op::Pad& pad) {
    return Resample({.boundary = pad.mode, .fill = pad.value});
  }

  Tensor operator()(const op::Resize& resize) {
    return Resample({.boundary = resize.region.empty() ? op::PadMode::kEdge
                                                       : op::PadMode::kConstant,
                     .fill = resize.extrapolation_value,
                     .resize = &resize});
  }

  Tensor operator()(const op::DepthToSpace& shuffle) {
    const bool first = shuffle.layout == Layout::kNchw;
    Tensor x = first ? Input(0) : Transposed(Input(0), {0, 3, 1, 2});
    const int64_t block = shuffle.block;
    const int64_t channels = x.shape[1] / (block * block);
    const Shape& shape = out().desc.shape;
    const Order order =
        first && x.order().back() == 1 ? ChannelsLast(4) : RowMajor(4);
    // To batch, channel, height, row of the block, width, its column.
    Shape split = {x.shape[0], block, block, channels, x.shape[2], x.shape[3]};
    if (shuffle.channels_first) std::swap(split[1], split[3]);
    x = Transposed(build_.Reshaped(x, split), shuffle.channels_first
                                                  ? Order{0, 1, 4, 2, 5, 3}
                                                  : Order{0, 3, 4, 1, 5, 2});
    Tensor output = build_.Allocate({x.type, shape}, order);
    const Tensor target = first ? output : Transposed(output, {0, 3, 1, 2});
    build_.Write(x, build_.Reshaped(target, x.shape).view());
    return output;
  }

  Tensor operator()(const op::Reshape& /*reshape*/) {
    return build_.Reshaped(Input(0), out().desc.shape);
  }

  Tensor operator()(const op::Expand& /*expand*/) {
    return Expanded(Input(0), out().desc.shape);
  }

  Tensor operator()(const op::Range& range) {
    const AxisMap& map = out().maps[0];
    // The kernel binds a buffer, which it does not read: the first input's.
    const Tensor indices{
        {.shape = out().desc.shape,
         .sources = {{.type = DataType::kInt64, .strides = {1}}},
         .counts = true}};
    const double last =
        map.offset + map.slope * static_cast<double>(indices.shape[0]);
    if (IsFloat(range.type) || map.offset != std::floor(map.offset) ||
        map.slope != std::floor(map.slope) || std::abs(last) > 0x1p62) {
      return build_.Cast(build_.Apply(indices, Linear(map.slope, map.offset)),
                         range.type);
    }
    return build_.ConvertIntegers(indices, range.type,
                                  {.mode = IntegerMode::kSaturate,
                                   .start = static_cast<int64_t>(map.offset),
                                   .step = static_cast<int64_t>(map.slope)});
  }

  Tensor operator()(const op::Transpose& /*transpose*/) {
    return Transposed(Input(0), out().axes);
  }

  Tensor operator()(const op::Cast& cast) {
    const DataType from = Input(0).type;
    if (from == cast.type || IsFloat(from) || IsFloat(cast.type)) {
      return build_.Cast(Input(0), cast.type);
    }
    return build_.ConvertIntegers(
        build_.Settled(Input(0)), cast.type,
        {.mode = cast.wrap ? IntegerMode::kWrap : IntegerMode::kSaturate});
  }

 private:
  const Node& node() const { return graph_.nodes[index_]; }
  const Value& out() const { return values_[graph_.input_count + index_]; }
  Tensor& Input(size_t index) { return tensors_[node().inputs[index]]; }

  // With the output's shape and type.
  Tensor Binary(const Tensor& a, Kind kind, const Tensor& b) {
    return build_.Apply(a, Instruction::Of(kind), b, out().desc);
  }

  // One pass for each axis that changes, those that shrink first.
  Tensor Resample(ResampleJob job) {
    const Shape& shape = out().desc.shape;
    const Order order = Input(0).order();
    Tensor x = build_.Dense(Input(0), order);
    std::vector<int> axes = out().axes;
    std::erase_if(axes, [&](int axis) {
      const AxisMap& map = out().maps[axis];
      return shape[axis] == x.shape[axis] && map.offset == 0 &&
             (map.slope == 1 || shape[axis] == 1);
    });
    std::ranges::stable_partition(
        axes, [&](int axis) { return shape[axis] < x.shape[axis]; });
    for (const int axis : axes) {
      TensorDesc desc{x.type, x.shape};
      job.input = std::exchange(desc.shape[axis], shape[axis]);
      job.output = shape[axis];
      job.map = out().maps[axis];
      const Tensor y = build_.Allocate(desc, order);
      job.rows = RowsOf(x, y, order, {axis});
      build_.Run(job);
      x = y;
    }
    return x;
  }

  // Puts a value in an output's buffer: the one that it is in, if that will do.
  Tensor Deliver(const Tensor& tensor, int64_t index) {
    const Order order = RowMajor(tensor.shape.size());
    const Tensor dense = build_.Dense(tensor, order);
    const Buffer output = {Role::kOutput, out().desc.bytes(),
                           static_cast<int>(index)};
    Buffer& buffer = result_.operators.buffers[dense.view().buffer];
    if (buffer.role == Role::kScratch && buffer.bytes == output.bytes) {
      buffer = output;
    } else {
      build_.Write(dense, build_.Allocate(out().desc, order, output).view());
    }
    // Later nodes are better off with the layout that it had.
    return tensor.pending() ? dense : tensor;
  }

  const Graph& graph_;
  const std::span<const Value> values_;
  const bool channels_last_;
  Lowered result_;
  Builder build_;
  std::vector<Tensor> tensors_;  // By value.
  int index_ = 0;
};

template <typename... Operations>
bool HasAny(const Graph& graph) {
  return std::ranges::any_of(graph.nodes, [](const Node& node) {
    return (std::holds_alternative<Operations>(node.operation) || ...);
  });
}

}  // namespace

absl::StatusOr<Lowered> Lower(const Graph& graph,
                              std::span<const TensorDesc> inputs,
                              const DeviceInfo& device) {
  ASSIGN_OR_RETURN(const std::vector<Value> values,
                   ResolveValues(graph, inputs));
  return Lowering(graph, values, device).Run();
}

bool RunsChannelsLast(const Graph& graph) {
  return std::ranges::count_if(graph.nodes, [](const Node& node) {
           return node.layer() != nullptr &&
                  std::holds_alternative<Convolution>(node.layer()->operation);
         }) > 1;
}

Plan OperatorKernels(const Graph& graph, const DeviceInfo& device) {
  Plan plan;
  plan.AddScratch(1);
  Builder build(plan, device);
  bool windows = HasAny<op::LocalResponseNorm>(graph);
  bool reduces = HasAny<op::Normalization, op::Reduction>(graph);
  for (int index = 0; index < std::ssize(graph.nodes); ++index) {
    const Operation& operation = graph.nodes[index].operation;
    if (const auto* literal = std::get_if<op::Literal>(&operation)) {
      build.Constant(literal->desc, index);
    } else if (const auto* pool = std::get_if<op::Pool>(&operation)) {
      (pool->window.empty() ? reduces : windows) = true;
    }
  }
  const Node& first = graph.nodes[0];
  if (graph.nodes.size() > 1 || first.layer() == nullptr ||
      first.inputs.size() > 1) {
    build.Run(MapJob{});
  }
  if (windows) build.Run(PoolJob{});
  if (reduces) build.Run(ReduceJob{});
  if (HasAny<op::MatMul>(graph)) build.Run(MatMulJob{});
  if (HasAny<op::Pad, op::Resize>(graph)) build.Run(ResampleJob{});
  return plan;
}

}  // namespace convd
