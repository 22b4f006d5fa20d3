// Converts RNN, GRU and LSTM. One layer takes all the steps' inputs to the
// gates, and op::Recurrence does the rest.
#include "graph/onnx/indexing.h"
#include "graph/onnx/layers.h"
#include "graph/ops/recurrence.h"

namespace convd::importer {
namespace {

using enum op::Function;
using Cell = op::Recurrence::Cell;

enum Input : uint8_t {
  kSteps,
  kWeights,
  kStateWeights,
  kBiases,
  kLengths,
  kFirstHidden,
  kFirstCell,
  kPeepholes
};

Tensor Zeros(GraphBuilder& g, const Scalars& shape, DataType type) {
  return g.Expand(g.Number(0, type), shape);
}

class Direction {
 public:
  Direction(const OnnxNode& n, const op::Recurrence& layer, int index,
            bool batch_first)
      : n_(n),
        g_(n.g),
        layer_(layer),
        index_(index),
        batch_first_(batch_first),
        type_(n.In(kSteps).type),
        cells_(g_.SizeOf(n.In(kStateWeights), 2)),
        width_(cells_ * layer.gates()) {}

  // The states after each step, [steps, batch, 2, cells].
  Tensor Run(const Tensor& x) const {
    Tensor gates = MatrixProduct(n_, x, g_.Transpose(Own(kWeights), {1, 0}));
    Tensor last_row = Zeros(g_, {width_}, type_);
    if (n_.Has(kPeepholes))
      last_row = g_.Concat({Own(kPeepholes), Zeros(g_, {cells_}, type_)}, 0);
    if (n_.Has(kBiases)) {
      const Tensor biases = g_.Reshape(Own(kBiases), {2 * width_});
      Tensor of_state = g_.Slice(biases, 0, width_, 2 * width_);
      if (layer_.gates() == 3) {  // The reset gate may scale that of the third.
        last_row = g_.Concat({Zeros(g_, {2 * cells_}, type_),
                              g_.Slice(of_state, 0, 2 * cells_, width_)},
                             0);
        of_state = g_.Binary(kSubtract, of_state, last_row);
      }
      gates =
          g_.Binary(kAdd, gates,
                    g_.Binary(kAdd, g_.Slice(biases, 0, 0, width_), of_state));
    }
    const Tensor weights = g_.Concat(
        {g_.Transpose(Own(kStateWeights), {1, 0}), g_.Unsqueeze(last_row, 0)},
        0);
    const Scalar batch = g_.SizeOf(x, 1);
    const Tensor state = g_.Concat(
        {FirstState(kFirstHidden, batch), FirstState(kFirstCell, batch)}, 1);
    return g_.Cast(g_.Apply(layer_, {gates, weights, state}), type_);
  }

 private:
  // This direction's part of an input.
  Tensor Own(size_t input, int axis = 0) const {
    return g_.Without(g_.Slice(n_.In(input), axis, index_, index_ + 1), {axis});
  }

  Tensor FirstState(size_t input, const Scalar& batch) const {
    if (!n_.Has(input)) return Zeros(g_, {batch, 1, cells_}, type_);
    return g_.Unsqueeze(Own(input, batch_first_ ? 1 : 0), 1);
  }

  const OnnxNode& n_;
  GraphBuilder& g_;
  const op::Recurrence layer_;
  const double index_;
  const bool batch_first_;
  const DataType type_;
  const Scalar cells_;
  const Scalar width_;
};

op::Recurrence ReadLayer(const OnnxNode& n, int directions) {
  op::Recurrence layer{Cell::kTanh};
  std::string usual = "Tanh";
  if (n.Is("LSTM")) {
    layer.cell = Cell::kLstm;
    usual = "Sigmoid,Tanh,Tanh";
    if (n.Int("input_forget", 0) != 0) n.Unsupported("input_forget");
  } else if (n.Is("GRU")) {
    layer.cell = n.Int("linear_before_reset", 0) != 0 ? Cell::kGru
                                                      : Cell::kGruResetFirst;
    usual = "Sigmoid,Tanh";
  }
  // The schema's default names them for two directions, even if there is one.
  const std::string twice = usual + "," + usual;
  n.Choice("activations", {directions == 1 ? usual : twice, twice});
  const Scalar cells = n.g.SizeOf(n.In(kStateWeights), 2);
  if (cells.known() && n.Real("hidden_size", cells.number) != cells.number)
    n.g.Refuse("hidden_size is not that of R");
  n.Ignore({"hidden_size"});
  return layer;
}

Tensor Recurrent(OnnxNode& n) {
  GraphBuilder& g = n.g;
  const int direction =
      n.Choice("direction", {"forward", "reverse", "bidirectional"});
  const int count = direction == 2 ? 2 : 1;
  const op::Recurrence layer = ReadLayer(n, count);
  const bool batch_first = n.Int("layout", 0) != 0;
  const Tensor x =
      batch_first ? g.Transpose(n.In(kSteps), {1, 0, 2}) : n.In(kSteps);
  const bool has_lengths = n.Has(kLengths);
  const Tensor lengths =
      has_lengths ? g.Cast(n.In(kLengths), DataType::kInt64) : Tensor();
  std::vector<Tensor> hidden;
  std::vector<Tensor> last;
  for (int index = 0; index < count; ++index) {
    const auto in_order = [&](const Tensor& steps) {
      if (direction != 1 && index == 0) return steps;
      return has_lengths ? ReverseSteps(g, steps, lengths)
                         : g.Slice(steps, 0, -1, -kPastAnySize, -1);
    };
    Tensor states = Direction(n, layer, index, batch_first).Run(in_order(x));
    if (has_lengths) {
      const Tensor length = g.Along(lengths, 1, 4);
      states = g.Where(
          g.Binary(kLess, g.Along(g.Iota(g.SizeOf(x, 0)), 0, 4), length),
          states, g.Number(0, states.type));
      const Tensor ends = g.Expand(g.Binary(kSubtract, length, g.Integer(1)),
                                   {1, 1, 2, g.SizeOf(states, 3)});
      last.push_back(g.Gather(states, ends, 0, op::IndexForm::kElements));
    } else {
      last.push_back(g.Slice(states, 0, -1, kPastAnySize));
    }
    hidden.push_back(in_order(g.Slice(states, 2, 0, 1)));
  }
  n.outputs = {std::nullopt};
  for (int part = 0; part < (n.Is("LSTM") ? 2 : 1); ++part) {
    const Tensor state =
        g.Without(g.Slice(g.Concat(last, 0), 2, part, part + 1), {2});
    n.outputs.emplace_back(batch_first ? g.Transpose(state, {1, 0, 2}) : state);
  }
  return g.Transpose(g.Concat(hidden, 2),
                     batch_first ? Shape{1, 0, 2, 3} : Shape{0, 2, 1, 3});
}

}  // namespace

std::span<const Converter> RecurrentConverters() {
  static constexpr Converter kConverters[] = {
      {"GRU", Recurrent}, {"LSTM", Recurrent}, {"RNN", Recurrent}};
  return kConverters;
}

}  // namespace convd::importer
