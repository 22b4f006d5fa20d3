// A layer's rules, and those that it shares with other nodes, for validate.cc.
#ifndef CONVD_COMMON_LAYER_RULES_H_
#define CONVD_COMMON_LAYER_RULES_H_

#include <cstdint>
#include <string_view>
#include <vector>

#include "absl/status/status.h"
#include "common/invalid.h"
#include "common/model.h"
#include "common/status_macros.h"

namespace convd {

// Empty, or a value for each spatial axis, from `low` up.
absl::Status CheckList(std::string_view field,
                       const std::vector<int64_t>& values, size_t rank,
                       int64_t low);

// What a convolution and a pool share.
template <typename Window>
absl::Status CheckWindow(const Window& window, size_t rank) {
  RETURN_IF_ERROR(CheckList("strides", window.strides, rank, 1));
  RETURN_IF_ERROR(CheckList("dilations", window.dilations, rank, 1));
  RETURN_IF_ERROR(CheckList("pads_before", window.pads_before, rank, 0));
  RETURN_IF_ERROR(CheckList("pads_after", window.pads_after, rank, 0));
  if (window.padding_mode != PaddingMode::kExplicit &&
      !(window.pads_before.empty() && window.pads_after.empty())) {
    return Invalid(
        "padding is same, so pads_before and pads_after must be empty");
  }
  return absl::OkStatus();
}

absl::Status CheckActivation(const Activation& activation);
absl::Status ValidateLayer(const Layer& layer);
absl::Status CheckConstants(const Layer& layer,
                            const BySlot<Constant>& constants);

}  // namespace convd

#endif  // CONVD_COMMON_LAYER_RULES_H_
