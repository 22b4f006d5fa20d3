// A squeeze-and-excite block on [N, C, spatial...]: each channel is multiplied
// by a gate, which two small layers compute from the means of all channels.
//
//   hidden = activation(means * squeeze)
//   gates  = sigmoid(hidden * excite), or else that product clamped to [0, 1]
//
// The matrices are the second and third inputs, in float32. They have one more
// row, which is their bias: [C + 1, H] and [H + 1, C].
#ifndef CONVD_GRAPH_OPS_SQUEEZE_EXCITE_H_
#define CONVD_GRAPH_OPS_SQUEEZE_EXCITE_H_

#include <vector>

#include "graph/ops/activation.h"

namespace convd::op {

struct SqueezeExcite {
  static constexpr std::string_view kType = "squeeze_excite";
  static constexpr int64_t kMaxHidden = 1024;  // They are kept in local memory.

  convd::Activation activation;
  bool clamp = false;

  void Attributes(AttributeCodec& a) {
    ActivationAttributes(a, "activation.", activation);
    a("clamp", clamp);
  }
  Arity arity() const { return {3, 3}; }
  absl::Status Validate() const { return CheckActivation(activation); }

  absl::StatusOr<TensorType> Infer(const Operands& in) const {
    for (const int input : {0, 1, 2}) RETURN_IF_ERROR(in.NeedFloat(input));
    const SymbolicShape& squeeze = in[1].shape;
    const SymbolicShape& excite = in[2].shape;
    if (in[0].rank() < 3 || squeeze.size() != 2 || excite.size() != 2 ||
        AlwaysDiffer(in[0].shape[1], excite[1]) ||
        AlwaysDiffer(squeeze[0], excite[1] + 1) ||
        AlwaysDiffer(excite[0], squeeze[1] + 1) ||
        AlwaysBelow(Dim(kMaxHidden) - squeeze[1], 0)) {
      return Invalid("the shapes are ", ToString(in[0].shape), ", ",
                     ToString(squeeze), " and ", ToString(excite),
                     ", but must be [N, C, spatial...], [C + 1, H] and "
                     "[H + 1, C], with H up to ",
                     kMaxHidden);
    }
    return in[0];
  }

  BatchAnswer Batch(const BatchQuery& query) const {
    return query.input == 0 && query.from.axis == 0 ? query.Stays()
                                                    : std::nullopt;
  }

  void Evaluate(const Operands& /*in*/, HostInputs x, HostTensor& y) const {
    const int64_t channels = y.shape()[1];
    const int64_t each = y.size() / y.shape()[0];
    const int64_t cells = each / channels;
    const convd::Activation gate =
        clamp ? convd::Activation{ActivationKind::kClamp, 0, 1}
              : convd::Activation{ActivationKind::kSigmoid};
    for (int64_t first = 0; first < y.size(); first += each) {
      std::vector<double> means(channels);
      for (int64_t i = 0; i < each; ++i)
        means[i / cells] +=
            x[0]->Number(first + i) / static_cast<double>(cells);
      const std::vector<double> gates =
          Apply(Apply(means, *x[1], activation), *x[2], gate);
      for (int64_t i = 0; i < each; ++i)
        y.Set(first + i, x[0]->Number(first + i) * gates[i / cells]);
    }
  }

 private:
  static std::vector<double> Apply(std::vector<double> x,
                                   const HostTensor& matrix,
                                   const convd::Activation& function) {
    x.push_back(1);
    std::vector<double> y(matrix.shape()[1]);
    for (int64_t i = 0; i < matrix.size(); ++i)
      y[i % y.size()] += x[i / y.size()] * matrix.Number(i);
    for (double& value : y) value = Activated(function, value);
    return y;
  }
};

}  // namespace convd::op

#endif  // CONVD_GRAPH_OPS_SQUEEZE_EXCITE_H_
