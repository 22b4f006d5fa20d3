// The attributes that several operators have.
#ifndef CONVD_GRAPH_OPS_COMMON_ATTRIBUTES_H_
#define CONVD_GRAPH_OPS_COMMON_ATTRIBUTES_H_

#include <string>
#include <string_view>

#include "common/layer.h"
#include "graph/attributes.h"

namespace convd::op {

inline constexpr auto kLayouts = std::to_array<Named<Layout>>({
    {Layout::kNchw, "nchw"},
    {Layout::kNhwc, "nhwc"},
});

inline constexpr auto kPaddingModes = std::to_array<Named<PaddingMode>>({
    {PaddingMode::kExplicit, "explicit"},
    {PaddingMode::kSame, "same"},
    {PaddingMode::kSameLower, "same_lower"},
});

inline constexpr auto kRoundings = std::to_array<Named<Rounding>>({
    {Rounding::kFloor, "floor"},
    {Rounding::kCeil, "ceil"},
});

// Of a convolution or a pool. Each name starts with `prefix`.
void WindowAttributes(AttributeCodec& a, const std::string& prefix,
                      auto& window) {
  a(prefix + "strides", window.strides);
  a(prefix + "dilations", window.dilations);
  a(prefix + "padding_mode", window.padding_mode, kPaddingModes);
  a(prefix + "pads_before", window.pads_before);
  a(prefix + "pads_after", window.pads_after);
  a(prefix + "rounding", window.rounding, kRoundings);
}

// A window's lists are empty where all their values are the default.
inline int64_t At(const Shape& list, size_t index, int64_t otherwise) {
  return list.empty() ? otherwise : list[index];
}

inline int ChannelAxis(Layout layout, int rank) {
  return layout == Layout::kNchw ? 1 : rank - 1;
}

inline int FirstSpatialAxis(Layout layout) {
  return layout == Layout::kNchw ? 2 : 1;
}

}  // namespace convd::op

#endif  // CONVD_GRAPH_OPS_COMMON_ATTRIBUTES_H_
