#include "common/activation.h"

#include <algorithm>
#include <cmath>
#include <numbers>

namespace convd {

double Activated(const Activation& activation, double x) {
  const double alpha = activation.alpha;
  const double beta = activation.beta;
  switch (activation.kind) {
    case ActivationKind::kIdentity:
      return x;
    case ActivationKind::kLinear:
      return alpha * x + beta;
    case ActivationKind::kRelu:
      return x < 0 ? 0 : x;
    case ActivationKind::kBoundedRelu:
      return std::clamp(x, 0.0, alpha);
    case ActivationKind::kClamp:
      return std::clamp(x, alpha, beta);
    case ActivationKind::kLeakyRelu:
      return x < 0 ? alpha * x : x;
    case ActivationKind::kElu:
      return x < 0 ? alpha * std::expm1(x) : x;
    case ActivationKind::kSoftplus:
      return x > 40 ? x : std::log1p(std::exp(x));
    case ActivationKind::kSigmoid:
      return 1 / (1 + std::exp(-x));
    case ActivationKind::kTanh:
      return alpha * std::tanh(beta * x);
    case ActivationKind::kHardSwish:
      return x * std::clamp(x + 3, 0.0, 6.0) / 6;
    case ActivationKind::kSwish:
      return x / (1 + std::exp(-alpha * x));
    case ActivationKind::kGelu:
      return x * std::erfc(-x / std::numbers::sqrt2) / 2;
    case ActivationKind::kAbs:
      return std::abs(x);
    case ActivationKind::kSquare:
      return x * x;
    case ActivationKind::kSqrt:
      return std::sqrt(x);
  }
  return x;
}

}  // namespace convd
