#include "engine/regions/placement.h"

#include <ranges>

#include "engine/regions/builder.h"
#include "graph/ops/concat.h"
#include "graph/ops/slice.h"
#include "graph/ops/split.h"

namespace convd {
namespace {

// Where `piece` starts in the input of its producer, if it is a range of `axis`
// there and has all of the other axes.
std::optional<int64_t> StartOf(const Value* piece, int axis,
                               const GraphTypes& types) {
  const auto* slice = piece->From<op::Slice>();
  if (slice == nullptr && piece->From<op::Split>() == nullptr)
    return std::nullopt;
  const Node& node = *piece->producer;
  SymbolicShape shape = types[node.inputs[0]].shape;
  shape[axis] = types[piece].shape[axis];
  if (shape != types[piece].shape) return std::nullopt;
  if (slice != nullptr) {
    const std::vector<AxisMap> maps = slice->Maps(types.OperandsOf(node));
    if (std::ranges::count(maps, 1, &AxisMap::slope) < std::ssize(maps))
      return std::nullopt;
    return static_cast<int64_t>(maps[axis].offset);
  }
  int64_t start = 0;
  for (size_t i = 0; node.outputs[i] != piece; ++i)
    start += types[node.outputs[i]].shape[axis].value();
  return start;
}

}  // namespace

Placement::Placement(const Graph& graph, const GraphTypes& types)
    : types_(types) {
  // Later concatenations are the larger ones, and so they choose first.
  const auto has_elements = [&](const Value* part) {
    return IsFixed(types[part].shape) && types[part].desc().elements() > 0;
  };
  for (const Node& node : std::views::reverse(graph.nodes())) {
    const auto* concat = node.As<op::Concat>();
    if (concat != nullptr && std::ranges::all_of(node.inputs, has_elements))
      PlaceParts(node, *ResolveAxis(concat->axis, types[node.output()].rank()));
  }
}

std::optional<Placement::Place> Placement::PlaceOf(const Value* value,
                                                   int axis) const {
  const auto found = places_.find(value);
  if (found == places_.end() || wholes_[found->second.whole].axis != axis)
    return std::nullopt;
  return found->second;
}

std::optional<Placement::Place> Placement::CommonPlace(const Node& concat,
                                                       int axis) const {
  const std::optional<Place> start = PlaceOf(concat.inputs[0], axis);
  if (!start) return std::nullopt;
  Place next = *start;
  for (const Value* part : concat.inputs) {
    if (PlaceOf(part, axis) != next) return std::nullopt;
    next.first += Width(part, axis);
  }
  return start;
}

const Value* Placement::SourceOf(std::span<Value* const> parts,
                                 int axis) const {
  int64_t covered = 0;
  for (const Value* part : parts) {
    if (StartOf(part, axis, types_) != covered) break;
    const Value* source = part->producer->inputs[0];
    if (source != parts[0]->producer->inputs[0]) break;
    covered += Width(part, axis);
    if (covered == Width(source, axis)) return source;
  }
  return nullptr;
}

void Placement::Offer(const Value* value, const Place& place) {
  const Whole& whole = wholes_[place.whole];
  const int64_t run = kMarginBytes / SizeOf(whole.desc.type);
  if (types_[value].element == whole.desc.type && place.first % run == 0 &&
      Width(value, whole.axis) % run == 0 &&
      whole.desc.shape[whole.axis] % run == 0) {
    places_.try_emplace(value, place);
  }
}

void Placement::PlaceParts(const Node& concat, int axis) {
  std::optional<Place> place = PlaceOf(concat.output(), axis);
  if (!place) place = CommonPlace(concat, axis);
  if (!place) {
    place = Place{.whole = wholes_.size()};
    wholes_.push_back({types_[concat.output()].desc(), axis});
  }
  places_.insert_or_assign(concat.output(), *place);
  for (size_t i = 0; i < concat.inputs.size(); ++i) {
    if (const Value* source =
            SourceOf(std::span(concat.inputs).subspan(i), axis)) {
      Offer(source, *place);
    }
    Offer(concat.inputs[i], *place);
    place->first += Width(concat.inputs[i], axis);
  }
}

std::optional<LazyTensor> Placement::Claim(const Value* value,
                                           const Order& order, Plan& values) {
  const auto found = places_.find(value);
  if (found == places_.end()) return std::nullopt;
  Whole& whole = wholes_[found->second.whole];
  if (order.back() != whole.axis || (whole.tensor && order != whole.order))
    return std::nullopt;
  if (!whole.tensor) {
    whole.order = order;
    whole.tensor = Allocate(values, whole.desc, order, {});
  }
  LazyTensor part = *whole.tensor;
  part.shape[whole.axis] = Width(value, whole.axis);
  part.sources[0].offset = found->second.first;
  return part;
}

}  // namespace convd
