// For tests of the plans that a Hopper GPU gets, which need no such GPU.
#ifndef CONVD_TESTS_ENGINE_SUPPORT_HOPPER_H_
#define CONVD_TESTS_ENGINE_SUPPORT_HOPPER_H_

#include <algorithm>
#include <string>
#include <string_view>

#include "engine/device/device_info.h"
#include "engine/plan/plan.h"

namespace convd::testing {

inline DeviceInfo HopperInfo() {
  return {
      .is_gpu = true,
      .ptx_target = 90,
      .limits = {.group_size = 1024, .local_bytes = 226 << 10, .bindings = 16},
      .speed = {132, 6.3e7, 3e6, 3}};
}

inline bool IsPersistent(const Plan& plan) {
  return plan.variant.starts_with("persistent");
}

inline bool IsScaled(const Plan& plan) {
  return plan.variant.find(" scaled") != std::string::npos;
}

inline bool IsBundled(const Plan& plan) {
  return plan.variant.find(" bundled") != std::string::npos;
}

// Of a parameter that the plan's last step has.
inline int64_t ValueOf(const Plan& plan, std::string_view name) {
  const auto& parameters = std::get<Dispatch>(plan.steps.back()).parameters;
  return std::ranges::find(parameters, name, &Parameter::name)->value;
}

}  // namespace convd::testing

#endif  // CONVD_TESTS_ENGINE_SUPPORT_HOPPER_H_
