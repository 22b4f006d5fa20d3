// One of the functions of common/activation.h, on each element.
#ifndef CONVD_GRAPH_OPS_ACTIVATION_H_
#define CONVD_GRAPH_OPS_ACTIVATION_H_

#include <string>

#include "absl/strings/ascii.h"
#include "common/activation.h"
#include "common/layer_rules.h"
#include "graph/operator.h"

namespace convd::op {

// Each name starts with `prefix`. The parameters' defaults depend on the kind.
inline void ActivationAttributes(AttributeCodec& a, const std::string& prefix,
                                 convd::Activation& activation) {
  a(prefix + "kind", activation.kind, kActivations);
  const ActivationTraits& traits = RowOf(activation.kind, kActivations);
  const std::string alpha = prefix + "alpha";
  const std::string beta = prefix + "beta";
  if (a.reads()) {
    activation.alpha = traits.default_alpha;
    activation.beta = traits.default_beta;
    if (a.Has(beta) ? traits.parameters < 2
                    : a.Has(alpha) && traits.parameters < 1) {
      a.Fail(Invalid("activation.", a.Has(beta) ? "beta" : "alpha",
                     " is set, but ", absl::AsciiStrToUpper(traits.name),
                     traits.parameters == 0 ? " takes no parameter"
                                            : " takes only alpha"));
    }
    if (activation.kind == ActivationKind::kClamp &&
        !(a.Has(alpha) && a.Has(beta))) {
      a.Fail(
          Invalid("activation: a clamp needs both its bounds, alpha and beta"));
    }
  }
  if (traits.parameters > 0) a(alpha, activation.alpha);
  if (traits.parameters > 1) a(beta, activation.beta);
}

struct Activation : convd::Activation {
  static constexpr std::string_view kType = "activation";

  static Activation Linear(double scale, double shift = 0) {
    return {{ActivationKind::kLinear, static_cast<float>(scale),
             static_cast<float>(shift)}};
  }

  void Attributes(AttributeCodec& a) { ActivationAttributes(a, "", *this); }

  std::string_view name() const { return Name(kind); }
  absl::Status Validate() const { return CheckActivation(*this); }

  absl::StatusOr<TensorType> Infer(const Operands& in) const {
    RETURN_IF_ERROR(in.NeedFloat(0));
    return in[0];
  }

  Precision precision(const Node& /*node*/) const {
    if (kind == ActivationKind::kSqrt) return {.exact_inputs = {0}};
    return {.overflows = kind == ActivationKind::kSquare};
  }

  BatchAnswer Batch(const BatchQuery& query) const { return query.Stays(); }

  void Evaluate(const Operands& /*in*/, HostInputs x, HostTensor& y) const {
    for (int64_t i = 0; i < y.size(); ++i) {
      y.Set(i, Activated(*this, x[0]->Number(i)));
    }
  }
};

}  // namespace convd::op

#endif  // CONVD_GRAPH_OPS_ACTIVATION_H_
