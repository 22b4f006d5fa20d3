// Puts off the copy that a reshape needs when no strides give its shape.
//
// The output of such a reshape stays *unshaped*: its tensor has the right
// elements in row-major order, but in another shape than the value's. That is
// allowed only where the one reader is a reshape, a transposition or a layer,
// perhaps behind a cast. A chain of those that only splits and merges axes then
// takes at most one copy, and none if a later reshape splits the merged axes
// again.
#ifndef CONVD_ENGINE_REGIONS_RESHAPES_H_
#define CONVD_ENGINE_REGIONS_RESHAPES_H_

#include "engine/regions/builder.h"

namespace convd {

// The one node that needs the value's elements. Null if anything else does too.
const Node* OnlyReaderOf(const Value* value);

// `tensor` in `shape`. Where that takes a copy, it is made in `order` if it
// can.
LazyTensor Shaped(NodeBuilder& build, const LazyTensor& tensor,
                  const Shape& shape, const Order& order);

}  // namespace convd

#endif  // CONVD_ENGINE_REGIONS_RESHAPES_H_
