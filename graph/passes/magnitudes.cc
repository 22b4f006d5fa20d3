#include "graph/passes/magnitudes.h"

#include <algorithm>
#include <cmath>
#include <ranges>

#include "common/numbers.h"
#include "graph/ops/activation.h"
#include "graph/ops/concat.h"
#include "graph/ops/constant.h"
#include "graph/ops/depth_to_space.h"
#include "graph/ops/elementwise.h"
#include "graph/ops/layer.h"
#include "graph/ops/pad.h"
#include "graph/ops/pool.h"
#include "graph/ops/reduction.h"
#include "graph/ops/reshape.h"
#include "graph/ops/resize.h"
#include "graph/ops/slice.h"
#include "graph/ops/split.h"
#include "graph/ops/squeeze_excite.h"
#include "graph/ops/transpose.h"
#include "graph/passes/patterns.h"

namespace convd::pass {
namespace {

double GainOf(const op::Layer& layer) {
  double gain = 1;
  for (const Slot slot : {Slot::kWeights, Slot::kWeightScales}) {
    if (layer.constants[slot])
      gain *= MagnitudesOf(layer.constants[slot]->type, *layer.data[slot]).most;
  }
  return gain;
}

// Of a node that is no layer.
double GainOf(const Node& node) {
  // An operator that is not listed here may scale a channel by a factor that
  // depends on the data, as a norm does.
  if (node.op->precision(node).sets_type ||
      !IsOneOf<op::Activation, op::Concat, op::DepthToSpace, op::Elementwise,
               op::Pad, op::Pool, op::Reduction, op::Reshape, op::Resize,
               op::Slice, op::Split, op::SqueezeExcite, op::Transpose>(node))
    return kUnbounded;
  if (const auto* activation = node.As<op::Activation>()) {
    const bool scales = activation->kind == ActivationKind::kLinear;
    return scales ? std::max(std::abs(activation->alpha), 1.0F) : 1;
  }
  const auto* map = node.As<op::Elementwise>();
  const bool divides = map != nullptr && map->kind == op::Function::kDivide;
  if (map != nullptr && !divides && map->kind != op::Function::kMultiply)
    return 1;
  double gain = 1;
  for (const Value* input : node.inputs) {
    if (const std::optional<Magnitudes> factors = MagnitudesOf(input))
      gain = std::max(gain, divides ? 1 / factors->least : factors->most);
  }
  return gain;
}

}  // namespace

Magnitudes MagnitudesOf(DataType type, const absl::Cord& data) {
  constexpr size_t kBlockBytes = 64 << 10;  // So that no copy is large.
  Magnitudes found;
  for (size_t start = 0; start < data.size(); start += kBlockBytes) {
    const std::string block(data.Subcord(start, kBlockBytes));
    for (int64_t i = 0, end = std::ssize(block) / SizeOf(type); i < end; ++i) {
      const double size = std::abs(NumberAt(block, type, i));
      if (!std::isfinite(size)) continue;
      found = {std::min(found.least, size), std::max(found.most, size)};
    }
  }
  return found;
}

std::optional<Magnitudes> MagnitudesOf(const Value* value) {
  const auto* constant = value->From<op::Constant>();
  if (constant == nullptr || !IsReal(constant->tensor.desc.type))
    return std::nullopt;
  return MagnitudesOf(constant->tensor.desc.type, constant->tensor.data);
}

Gains FindGains(const Graph& graph) {
  Gains gains;
  const auto raise = [&](const Value* value, double gain) {
    return gains[value] = std::max({gains[value], gain, 1.0});
  };
  for (const Node& node : std::views::reverse(graph.nodes())) {
    double after = 1;
    for (const Value* y : node.outputs)
      after = std::max(after, raise(y, y->is_output ? kUnbounded : 1));
    if (const auto* layer = node.As<op::Layer>()) {
      raise(node.inputs[0], GainOf(*layer));
      // It adds its second input to its result.
      if (node.inputs.size() > 1) raise(node.inputs[1], after);
    } else {
      const double gain = GainOf(node) * after;
      for (const Value* x : node.inputs) raise(x, gain);
    }
  }
  return gains;
}

}  // namespace convd::pass
