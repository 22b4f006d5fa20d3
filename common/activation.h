// The functions that may follow a layer, or stand alone as an operator.
#ifndef CONVD_COMMON_ACTIVATION_H_
#define CONVD_COMMON_ACTIVATION_H_

#include <array>
#include <cstdint>
#include <string_view>

#include "common/named.h"

namespace convd {

// Kernels see each as a macro, such as ACTIVATION_RELU.
enum class ActivationKind : uint8_t {
  kIdentity,
  kLinear,       // alpha x + beta
  kRelu,         // max(x, 0)
  kBoundedRelu,  // min(max(x, 0), alpha)
  kClamp,        // min(max(x, alpha), beta)
  kLeakyRelu,    // x < 0 ? alpha x : x
  kElu,          // x < 0 ? alpha (exp(x) - 1) : x
  kSoftplus,     // log(1 + exp(x))
  kSigmoid,      // 1 / (1 + exp(-x))
  kTanh,         // alpha tanh(beta x)
  kHardSwish,    // x clamp(x + 3, 0, 6) / 6
  kSwish,        // x sigmoid(alpha x)
  kGelu,         // x Phi(x), the exact form
  kAbs,
  kSquare,
  kSqrt,
};

struct ActivationTraits {
  ActivationKind value;
  std::string_view name;
  int parameters = 0;  // 1 takes alpha, and 2 beta too.
  float default_alpha = 0;
  float default_beta = 0;
};

inline constexpr auto kActivations = std::to_array<ActivationTraits>({
    {ActivationKind::kIdentity, "identity"},
    {ActivationKind::kLinear, "linear", 2, 1, 0},
    {ActivationKind::kRelu, "relu"},
    {ActivationKind::kBoundedRelu, "bounded_relu", 1, 6},
    {ActivationKind::kClamp, "clamp", 2},
    {ActivationKind::kLeakyRelu, "leaky_relu", 1, 0.01F},
    {ActivationKind::kElu, "elu", 1, 1},
    {ActivationKind::kSoftplus, "softplus"},
    {ActivationKind::kSigmoid, "sigmoid"},
    {ActivationKind::kTanh, "tanh", 2, 1, 1},
    {ActivationKind::kHardSwish, "hard_swish"},
    {ActivationKind::kSwish, "swish", 1, 1},
    {ActivationKind::kGelu, "gelu"},
    {ActivationKind::kAbs, "abs"},
    {ActivationKind::kSquare, "square"},
    {ActivationKind::kSqrt, "sqrt"},
});

constexpr std::string_view Name(ActivationKind kind) {
  return RowOf(kind, kActivations).name;
}

struct Activation {
  ActivationKind kind = ActivationKind::kIdentity;
  float alpha = 0;
  float beta = 0;
};

// On the host, to fold constants and to check kernels.
double Activated(const Activation& activation, double x);

}  // namespace convd

#endif  // CONVD_COMMON_ACTIVATION_H_
