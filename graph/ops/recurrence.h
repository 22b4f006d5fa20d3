// The part of a recurrent layer that goes step by step, forwards.
//
// With G gates of H cells each, in ONNX's order, the inputs are:
//   [steps, batch, G * H]  What the sequence and the biases add to each gate.
//   [H + 1, G * H]         The weights of the last hidden state. The last row
//                          has an LSTM's peepholes, or the bias that a GRU
//                          adds to that product for its third gate.
//   [batch, 2, H]          The first hidden state, and an LSTM's first cell.
// The output is [steps, batch, 2, H]: the hidden state after each step, and an
// LSTM's cell or a GRU's reset gate.
#ifndef CONVD_GRAPH_OPS_RECURRENCE_H_
#define CONVD_GRAPH_OPS_RECURRENCE_H_

#include <cmath>

#include "graph/operator.h"

namespace convd::op {

struct Recurrence {
  static constexpr std::string_view kType = "recurrence";

  enum class Cell : uint8_t {
    kTanh,
    kLstm,
    kGru,            // The reset gate scales the product, as in PyTorch.
    kGruResetFirst,  // It scales the hidden state, before the product.
  };
  static constexpr auto kCells = std::to_array<Named<Cell>>({
      {Cell::kTanh, "tanh"},
      {Cell::kLstm, "lstm"},
      {Cell::kGru, "gru"},
      {Cell::kGruResetFirst, "gru_reset_first"},
  });
  static constexpr int64_t kMostSteps = 1 << 14;  // Each is a launch.

  Cell cell = Cell::kLstm;

  void Attributes(AttributeCodec& a) { a("cell", cell, kCells); }
  Arity arity() const { return {3, 3}; }
  std::string_view name() const { return RowOf(cell, kCells).name; }

  int gates() const {
    if (cell == Cell::kTanh) return 1;
    return cell == Cell::kLstm ? 4 : 3;
  }

  absl::StatusOr<TensorType> Infer(const Operands& in) const {
    RETURN_IF_ERROR(in.CommonFloat().status());
    const auto is = [&](size_t input, const SymbolicShape& wanted) {
      return std::ranges::equal(in[input].shape, wanted,
                                std::not_fn(AlwaysDiffer));
    };
    const SymbolicShape& x = in[0].shape;
    const Dim cells = in[2].rank() == 3 ? in[2].shape[2] : 0;
    if (x.size() != 3 || cells.Is(0) || !is(0, {x[0], x[1], cells * gates()}) ||
        !is(1, {cells + 1, x[2]}) || !is(2, {x[1], 2, cells})) {
      return Invalid("the gates ", ToString(x), ", the weights ",
                     ToString(in[1].shape), " and the state ",
                     ToString(in[2].shape), " do not fit together");
    }
    RETURN_IF_ERROR(in.NeedAtMost("the sequence", x[0], kMostSteps));
    return TensorType{DataType::kFloat32, {x[0], x[1], 2, cells}};
  }

  double Operations(const Operands& in, const TensorDesc& output) const {
    return static_cast<double>(output.elements()) *
           static_cast<double>(in.shape(1)[1]);
  }

  // Rounding the state would add up over the steps.
  Precision precision(const Node& /*node*/) const {
    return {.sets_type = true};
  }

  BatchAnswer Batch(const BatchQuery& query) const {
    const bool is_batch =
        query.input != 1 && query.from.axis == (query.input == 0 ? 1 : 0);
    return is_batch ? query.MovesTo(1) : std::nullopt;
  }

  void Evaluate(const Operands& /*in*/, HostInputs x, HostTensor& y) const {
    const int64_t batch = y.shape()[1];
    const int64_t cells = y.shape()[3];
    const int64_t width = cells * gates();
    for (int64_t row = 0; row < y.shape()[0] * batch; ++row) {
      const auto before = [&](int64_t i) {
        return row < batch ? x[2]->Number(2 * row * cells + i)
                           : y.Number(2 * (row - batch) * cells + i);
      };
      const int64_t own = 2 * row * cells;
      const auto term = [&](int gate, int64_t i) {
        const bool resets = gate == 2 && cell == Cell::kGruResetFirst;
        Gate parts{x[0]->Number(row * width + gate * cells + i), 0,
                   x[1]->Number(cells * width + gate * cells + i)};
        for (int64_t k = 0; k < cells; ++k) {
          parts.product += before(k) *
                           (resets ? y.Number(own + cells + k) : 1) *
                           x[1]->Number(k * width + gate * cells + i);
        }
        return parts;
      };
      for (int64_t i = 0; i < cells && gates() == 3; ++i)
        y.Set(own + cells + i, Sigmoid(term(1, i).With(0)));
      for (int64_t i = 0; i < cells; ++i) {
        if (cell == Cell::kTanh) {
          y.Set(own + i, std::tanh(term(0, i).With(0)));
        } else if (cell == Cell::kLstm) {
          const double old = before(cells + i);
          const double now =
              Sigmoid(term(2, i).With(old)) * old +
              Sigmoid(term(0, i).With(old)) * std::tanh(term(3, i).With(0));
          y.Set(own + cells + i, now);
          y.Set(own + i, Sigmoid(term(1, i).With(now)) * std::tanh(now));
        } else {
          const Gate fresh = term(2, i);
          const double reset =
              cell == Cell::kGru ? y.Number(own + cells + i) : 1;
          const double keep = Sigmoid(term(0, i).With(0));
          y.Set(own + i, keep * before(i) +
                             (1 - keep) * std::tanh(fresh.input +
                                                    reset * (fresh.product +
                                                             fresh.last_row)));
        }
      }
    }
  }

 private:
  struct Gate {
    double With(double peeped) const {
      return input + product + last_row * peeped;
    }

    double input = 0;
    double product = 0;
    double last_row = 0;
  };

  static double Sigmoid(double x) { return 1 / (1 + std::exp(-x)); }
};

}  // namespace convd::op

#endif  // CONVD_GRAPH_OPS_RECURRENCE_H_
