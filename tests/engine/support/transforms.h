// For tests of FFT and Winograd plans, with and without their repair.
#ifndef CONVD_TESTS_ENGINE_SUPPORT_TRANSFORMS_H_
#define CONVD_TESTS_ENGINE_SUPPORT_TRANSFORMS_H_

#include <string>
#include <string_view>
#include <vector>

#include "engine/check/known_layer.h"
#include "tests/engine/support/rig.h"

namespace convd::testing {

// A square filter on a square image, padded to keep its size.
Spec Square(std::string algorithm, int64_t image, int64_t filter);

// The first plan whose variant starts with `prefix`.
Plan Variant(const Rig& rig, const Example& example, std::string_view prefix);

std::vector<double> Output(Rig& rig, const Example& example, const Plan& plan);

// Right without the repair, which leaves every bit alone.
void ExpectClean(Rig& rig, const Example& example, const Plan& plan);

// Wrong without the repair, and right with it.
void ExpectRepaired(Rig& rig, const Example& example, const Plan& plan);

}  // namespace convd::testing

#endif  // CONVD_TESTS_ENGINE_SUPPORT_TRANSFORMS_H_
