// Makes one operator of each layer, RMS, group and instance norm. Each gets a
// scale of 1 and a shift of 0, into which fuse_norms.cc moves the real ones.
#include <algorithm>
#include <array>
#include <cmath>

#include "graph/ops/group_norm.h"
#include "graph/ops/normalization.h"
#include "graph/ops/reduction.h"
#include "graph/ops/reshape.h"
#include "graph/passes/affine.h"
#include "graph/passes/pass.h"
#include "graph/passes/patterns.h"

namespace convd::pass {
namespace {

using enum op::Function;

struct Found {
  Operator norm;
  Value* x = nullptr;
};

// The first and the last axis of the standardization that gives `value`.
std::optional<std::pair<int, int>> StandardizedAxes(const Value* value) {
  const auto* norm = value->From<op::Normalization>();
  if (norm == nullptr || norm->kind != op::Normalization::Kind::kStandard ||
      !value->type) {
    return std::nullopt;
  }
  const std::vector<int> axes = *norm->Axes(value->type->rank());
  return std::pair(axes.front(), axes.back());
}

op::ScaledNorm EpsilonOf(const Value* standardized) {
  return {.epsilon = standardized->From<op::Normalization>()->epsilon};
}

// The instance norm of a tensor whose channels were reshaped into groups, with
// a scale of 1 and a shift of 0, and then reshaped back.
std::optional<Found> FindGroupNorm(Value* value) {
  constexpr int kMostSteps = 2;
  Value* grouped = InputOf<op::Reshape>(value);
  if (grouped == nullptr || !value->type || grouped->type->rank() != 3 ||
      !grouped->type->shape[1].fixed()) {
    return std::nullopt;
  }
  const int64_t groups = grouped->type->shape[1].value();
  for (int step = 0;
       step < kMostSteps && grouped->From<op::Elementwise>() != nullptr;
       ++step) {
    Value* before = grouped->producer->inputs[0];
    if (grouped->producer->inputs.back()->From<op::Constant>() == nullptr ||
        groups > 1 << 16)
      break;
    const auto affine = AffineOf(*grouped->producer, before, {3, 1, groups});
    if (!affine || affine->scales() ||
        std::ranges::count(affine->shift, 0) < groups)
      break;
    grouped = before;
  }
  if (StandardizedAxes(grouped) != std::pair(2, 2)) return std::nullopt;
  Value* x = InputOf<op::Reshape>(grouped->producer->inputs[0]);
  if (!SameType(x, value) || x->type->rank() < 2 ||
      x->type->shape[0] != grouped->type->shape[0] ||
      !x->type->shape[1].fixed() || x->type->shape[1].value() % groups != 0) {
    return std::nullopt;
  }
  return Found{op::GroupNorm{EpsilonOf(grouped), groups}, x};
}

// Whether a scale of the channels of NCHW follows, where that makes the
// difference between an instance norm and a layer norm.
bool HasScaleOfAxisOne(const Value* value) {
  const Node* next = value->only_user();
  const Dim& channels = value->type->shape[1];
  if (next == nullptr || next->As<op::Elementwise>() == nullptr ||
      !channels.fixed())
    return false;
  const Value* scale = next->inputs.back();
  return scale->type && channels.value() > 1 &&
         Product(scale->type->shape) == channels &&
         AffineOf(*next, value, {value->type->rank(), 1, channels.value()});
}

std::optional<Found> FindStandardization(Value* value) {
  const auto axes = StandardizedAxes(value);
  if (!axes) return std::nullopt;
  Value* x = value->producer->inputs[0];
  const int rank = value->type->rank();
  if (axes == std::pair(2, rank - 1) &&
      (rank > 3 || HasScaleOfAxisOne(value))) {
    return Found{op::GroupNorm{EpsilonOf(value)}, x};
  }
  if (axes->first != axes->second) return std::nullopt;
  return Found{op::LayerNorm{EpsilonOf(value), axes->first}, x};
}

// The axis along which `value` is the mean, with that axis kept.
std::optional<int> MeanAxis(const Value* value) {
  const auto* mean = value != nullptr ? value->From<op::Reduction>() : nullptr;
  if (mean == nullptr || mean->kind != op::Reduction::Kind::kMean ||
      !mean->keep_axes || mean->axes.size() != 1 || !value->type) {
    return std::nullopt;
  }
  return *ResolveAxis(mean->axes[0], value->type->rank());
}

Value* InputOfActivation(const Value* value, ActivationKind kind) {
  Value* x = InputOf<op::Activation>(value);
  return x != nullptr && value->From<op::Activation>()->kind == kind ? x
                                                                     : nullptr;
}

// The x of which `value` is the square.
Value* BaseOf(const Value* value) {
  if (const auto [a, b] = OperandsOf(value, kMultiply); a != nullptr && a == b)
    return a;
  if (const auto [a, b] = OperandsOf(value, kPower);
      a != nullptr && op::OnlyNumberOf(b) == 2) {
    return a;
  }
  return InputOfActivation(value, ActivationKind::kSquare);
}

// Whether both are x - mean(x) of one x, which exporters may compute twice.
bool SameDifference(const Value* a, const Value* b) {
  return OperandsOf(a, kSubtract)[0] != nullptr &&
         OperandsOf(a, kSubtract) == OperandsOf(b, kSubtract);
}

// d / sqrt(mean(d * d) + epsilon), where d is x - mean(x), or else x.
std::optional<Found> FindSpelledNorm(Value* value) {
  auto [d, root] = OperandsOf(value, kDivide);
  const auto factors = OperandsOf(value, kMultiply);
  for (const int side : {0, 1}) {
    const auto [one, divisor] = OperandsOf(factors[side], kDivide);
    if (one != nullptr && op::OnlyNumberOf(one) == 1)
      std::tie(d, root) = std::pair(factors[1 - side], divisor);
  }
  const Line variance = LineOf(InputOfActivation(root, ActivationKind::kSqrt));
  const std::optional<int> axis = MeanAxis(variance.x);
  if (!axis || variance.scale != 1 || variance.shift < 0 || !SameType(d, value))
    return std::nullopt;
  const Value* squares = variance.x->producer->inputs[0];
  const Value* base = BaseOf(squares);
  if (!SameType(squares, d) || (base != d && !SameDifference(base, d)))
    return std::nullopt;
  op::LayerNorm norm{{.epsilon = static_cast<float>(variance.shift)}, *axis};
  if (!norm.Validate().ok()) return std::nullopt;
  const auto [x, mean] = OperandsOf(d, kSubtract);
  norm.rms = MeanAxis(mean) != axis || mean->producer->inputs[0] != x;
  return Found{norm, norm.rms ? d : x};
}

}  // namespace

absl::Status RaiseNorms(Graph& graph, PassContext& context) {
  // A group norm has a standardization inside it, so it goes first.
  for (const auto find :
       {FindGroupNorm, FindStandardization, FindSpelledNorm}) {
    for (Node* node : graph.NodesInOrder()) {
      const auto found =
          node->outputs.empty() ? std::nullopt : find(node->output());
      if (!found) continue;
      Inserter insert(graph, *node);
      graph.Rewrite(*node, found->norm,
                    {found->x, insert.Constant({}, std::array{1.0}),
                     insert.Constant({}, std::array{0.0})});
      ++context.rewrites;
    }
  }
  return absl::OkStatus();
}

}  // namespace convd::pass
