#include "graph/passes/affine.h"

#include <algorithm>
#include <cmath>

#include "graph/ops/activation.h"
#include "graph/ops/constant.h"
#include "graph/ops/elementwise.h"

namespace convd::pass {
namespace {

using op::Function;

// The elements of a constant operand for each channel. Empty if it is no
// constant, or varies along another axis.
std::vector<double> ChannelValues(const Value* operand,
                                  std::optional<int64_t> axis,
                                  const Channels& channels) {
  const auto* constant = operand->From<op::Constant>();
  if (constant == nullptr || !IsFloat(constant->tensor.desc.type)) return {};
  const Shape& shape = constant->tensor.desc.shape;
  int64_t first = axis.value_or(channels.rank - std::ssize(shape));
  if (axis && first < 0) first += channels.rank;
  if (first < 0 || first > channels.rank - std::ssize(shape)) return {};
  const int64_t own = channels.axis - first;
  const int64_t count = constant->tensor.desc.elements();
  if (count > 1 && (count != channels.count || own < 0 ||
                    own >= std::ssize(shape) || shape[own] != count)) {
    return {};
  }
  const HostTensor tensor = constant->ToHost();
  std::vector<double> values(channels.count);
  for (int64_t i = 0; i < channels.count; ++i)
    values[i] = tensor.Number(i % count);
  return values;
}

}  // namespace

bool Affine::scales() const {
  return std::ranges::any_of(scale, [](double x) { return x != 1; });
}

bool Affine::is_finite() const {
  const auto finite = [](double x) { return std::isfinite(x); };
  return std::ranges::all_of(scale, finite) &&
         std::ranges::all_of(shift, finite);
}

void Affine::Then(const Affine& next) {
  for (size_t i = 0; i < scale.size(); ++i) {
    scale[i] *= next.scale[i];
    shift[i] = shift[i] * next.scale[i] + next.shift[i];
  }
}

std::optional<Affine> AffineOf(const Node& node, const Value* x,
                               const Channels& channels) {
  Affine affine(channels.count);
  if (const auto* activation = node.As<op::Activation>()) {
    if (activation->kind != ActivationKind::kLinear) return std::nullopt;
    affine.scale.assign(channels.count, activation->alpha);
    affine.shift.assign(channels.count, activation->beta);
    return affine;
  }
  const auto* map = node.As<op::Elementwise>();
  if (map == nullptr) return std::nullopt;
  const bool scales =
      map->kind == Function::kMultiply || map->kind == Function::kDivide;
  const bool inverse =
      map->kind == Function::kSubtract || map->kind == Function::kDivide;
  const bool first = node.inputs[0] == x;
  const bool arithmetic = scales || inverse || map->kind == Function::kAdd;
  if (!arithmetic || (!first && (inverse || map->axis))) {
    return std::nullopt;
  }
  std::vector<double>& values = scales ? affine.scale : affine.shift;
  values = ChannelValues(node.inputs[first ? 1 : 0], map->axis, channels);
  if (values.empty()) return std::nullopt;
  for (double& value : values) {
    if (inverse) value = scales ? 1 / value : -value;
  }
  return affine;
}

}  // namespace convd::pass
