// Seeded, awkward layers within each algorithm's documented support.
#ifndef CONVD_TESTS_ENGINE_SUPPORT_RANDOM_SPEC_H_
#define CONVD_TESTS_ENGINE_SUPPORT_RANDOM_SPEC_H_

#include <cstdint>
#include <span>
#include <string_view>

#include "tests/engine/support/example.h"

namespace convd::testing {

// A row of the table in docs/algorithms.md.
struct Support {
  std::string_view algorithm;
  bool quantized = true;
  // Changes a spec as little as it can, so that the algorithm must accept it.
  void (*narrow)(Spec& spec) = [](Spec&) {};
};

std::span<const Support> AllSupport();

// Members of a family differ in what kernels take at run time, so most of them
// can share compiled kernels.
struct Family {
  Support support;
  DataType type = DataType::kFloat32;
  Layout layout = Layout::kNchw;
  uint64_t seed = 0;
  int64_t scale = 4;  // Sizes grow with it.
  // As a layer inside a network may be: with margins, and with a residual after
  // its activation. It needs NHWC.
  bool embedded = false;
};

Spec RandomSpec(const Family& family, uint64_t member);

}  // namespace convd::testing

#endif  // CONVD_TESTS_ENGINE_SUPPORT_RANDOM_SPEC_H_
