// Sizes that depend on a request's data, such as the number of boxes that a
// detector finds. Unlike the other free sizes, they may be 0.
#ifndef CONVD_GRAPH_DATA_SIZES_H_
#define CONVD_GRAPH_DATA_SIZES_H_

#include <string>
#include <string_view>

#include "graph/dim.h"

namespace convd {

// The name of each such symbol has it. A symbol that is derived from others is
// named after them, and so has it too.
inline constexpr std::string_view kDataMark = "?";

inline bool HasDataMark(std::string_view name) {
  return name.find(kDataMark) != std::string_view::npos;
}

inline bool DependsOnData(const Dim& size) {
  return !size.fixed() && HasDataMark(size.ToString());
}

}  // namespace convd

#endif  // CONVD_GRAPH_DATA_SIZES_H_
