// Compiles kernels for NVIDIA's GPUs without one. A failure fails the test.
#ifndef CONVD_TESTS_ENGINE_SUPPORT_PTX_H_
#define CONVD_TESTS_ENGINE_SUPPORT_PTX_H_

#include <string>

#include "engine/plan/dispatch.h"

namespace convd::testing {

// From Clang. `name` is that of its temporary files.
std::string PtxOf(const Dispatch& dispatch, const std::string& name);

// From NVIDIA's assembler, for the GPUs of compute capability `gpu`. With
// `only_those`, the PTX may have instructions that later GPUs lack.
std::string AssemblerReport(const std::string& ptx, int gpu, bool only_those,
                            const std::string& name);

}  // namespace convd::testing

#endif  // CONVD_TESTS_ENGINE_SUPPORT_PTX_H_
