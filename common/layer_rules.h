// The rules that a layer must keep, some of which other operators share.
// Errors are INVALID_ARGUMENT, or RESOURCE_EXHAUSTED for a size past a limit,
// and name the field, its value and the rule. No input can overflow them.
#ifndef CONVD_COMMON_LAYER_RULES_H_
#define CONVD_COMMON_LAYER_RULES_H_

#include <cstddef>
#include <cstdint>
#include <span>
#include <string_view>
#include <vector>

#include "absl/status/status.h"
#include "common/invalid.h"
#include "common/layer.h"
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

// Byte counts, scales, zero points, and that no int32 sum can overflow.
using ConstantBytes = BySlot<std::span<const std::byte>>;
absl::Status CheckConstants(const Layer& layer, const ConstantBytes& constants);

}  // namespace convd

#endif  // CONVD_COMMON_LAYER_RULES_H_
