// Lets the producers of a concatenation's parts write them in place.
//
// Before a graph is covered, each part is given a range of the concatenation's
// axis. A value has at most one place. A concatenation of values that already
// lie side by side, as in DenseNet, is the range that they cover. A tensor that
// is split only for all its pieces to be joined again gets their range.
//
// A place is only an offer. A producer that can write between margins claims
// it, and the concatenation copies whichever parts have ended up elsewhere.
#ifndef CONVD_ENGINE_REGIONS_PLACEMENT_H_
#define CONVD_ENGINE_REGIONS_PLACEMENT_H_

#include <map>
#include <optional>
#include <span>
#include <vector>

#include "engine/regions/lazy_tensor.h"
#include "graph/shapes.h"

namespace convd {

class Placement {
 public:
  // `types` must outlive it.
  Placement(const Graph& graph, const GraphTypes& types);

  // The place of `value`, if it has one and can lie there in `order`. The first
  // claim adds the buffer to `values`, and settles its order.
  std::optional<LazyTensor> Claim(const Value* value, const Order& order,
                                  Plan& values);

 private:
  // An outermost concatenation.
  struct Whole {
    TensorDesc desc;
    int axis = 0;
    Order order;
    std::optional<LazyTensor> tensor;
  };
  struct Place {
    size_t whole = 0;
    int64_t first = 0;

    bool operator==(const Place&) const = default;
  };

  int64_t Width(const Value* value, int axis) const {
    return types_[value].shape[axis].value();
  }
  std::optional<Place> PlaceOf(const Value* value, int axis) const;
  // Where the parts lie, if they are side by side already.
  std::optional<Place> CommonPlace(const Node& concat, int axis) const;
  // The value whose pieces, in order, are the first of `parts`. Null if none.
  const Value* SourceOf(std::span<Value* const> parts, int axis) const;
  // Unless it has a place, or is not aligned there.
  void Offer(const Value* value, const Place& place);
  void PlaceParts(const Node& concat, int axis);

  const GraphTypes& types_;
  std::vector<Whole> wholes_;
  std::map<const Value*, Place> places_;
};

}  // namespace convd

#endif  // CONVD_ENGINE_REGIONS_PLACEMENT_H_
