#include "tests/engine/support/ptx.h"

#include <cstdlib>
#include <fstream>

#include "absl/strings/str_cat.h"
#include "common/read_file.h"
#include "engine/device/ptx.h"
#include "engine/source/source.h"
#include "gtest/gtest.h"

namespace convd::testing {
namespace {

// What a driver's library would define.
constexpr std::string_view kBuiltins = R"(
#define asm __asm__
#define get_group_id(axis) __nvvm_read_ptx_sreg_ctaid_x()
#define get_local_id(axis) __nvvm_read_ptx_sreg_tid_x()
#define barrier(flags) __syncthreads()
#define min __builtin_elementwise_min
#define max __builtin_elementwise_max
#define clamp(x, low, high) min(max(x, low), high)
#define abs __builtin_elementwise_abs
#define fabs __builtin_elementwise_abs
#define select(a, b, c) ((c) ? (b) : (a))
#define convert_int4(x) __builtin_convertvector(x, int4)
#define convert_float4(x) __builtin_convertvector(x, float4)
#pragma OPENCL EXTENSION cl_khr_fp16 : enable
typedef half half2 __attribute__((ext_vector_type(2)));
#define vload_half2(i, p) __builtin_convertvector(*(half2*)(p), float2)
#define vstore_half2_rte(x, i, p) *(half2*)(p) = __builtin_convertvector(x, half2)
)";

// Returns what it printed.
std::string Run(const std::string& command, const std::string& stem) {
  const std::string line = absl::StrCat(command, " >", stem, ".log 2>&1");
  const int status = std::system(line.c_str());  // NOLINT
  std::string log = ReadFile(stem + ".log").value();
  EXPECT_EQ(status, 0) << log;
  return log;
}

}  // namespace

std::string PtxOf(const Dispatch& dispatch, const std::string& name) {
  const std::string stem = ::testing::TempDir() + name;
  std::ofstream(stem + ".cl")
      << kBuiltins << KernelSource(dispatch, Backend::kOpenCl);
  Run(absl::StrCat("clang -O2 -S -w -cl-std=CL1.2 -target nvptx64-nvidia-nvcl ",
                   "-mllvm -force-remove-attribute=noinline ",
                   "-mllvm -force-attribute=alwaysinline ",
                   "-Xclang -target-feature -Xclang +ptx83 -march=sm_",
                   dispatch.ptx_target, " -DPTX_TARGET=", dispatch.ptx_target,
                   " ", stem, ".cl -o ", stem, ".ptx"),
      stem);
  return EnableHopper(ReadFile(stem + ".ptx").value());
}

std::string AssemblerReport(const std::string& ptx, int gpu, bool only_those,
                            const std::string& name) {
  const std::string stem = ::testing::TempDir() + name;
  std::ofstream(stem + ".ptx") << ptx;
  return Run(absl::StrCat("ptxas -v -arch sm_", gpu, only_those ? "a " : " ",
                          stem, ".ptx -o ", stem, ".cubin"),
             stem);
}

}  // namespace convd::testing
