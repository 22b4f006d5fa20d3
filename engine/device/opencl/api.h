// The host's OpenCL ICD loader, opened at run time: a machine may have none,
// and a bundled one would not find the machine's drivers.
#ifndef CONVD_ENGINE_DEVICE_OPENCL_API_H_
#define CONVD_ENGINE_DEVICE_OPENCL_API_H_

#define CL_TARGET_OPENCL_VERSION 120
#include <CL/cl.h>
#include <CL/cl_ext.h>

#include <memory>
#include <string_view>
#include <type_traits>

#include "absl/status/statusor.h"

#define CONVD_OPENCL_FUNCTIONS(F) \
  F(clBuildProgram)               \
  F(clCreateBuffer)               \
  F(clCreateCommandQueue)         \
  F(clCreateContext)              \
  F(clCreateKernel)               \
  F(clCreateProgramWithBinary)    \
  F(clCreateProgramWithSource)    \
  F(clEnqueueCopyBuffer)          \
  F(clEnqueueCopyBufferRect)      \
  F(clEnqueueMapBuffer)           \
  F(clEnqueueMarkerWithWaitList)  \
  F(clEnqueueNDRangeKernel)       \
  F(clEnqueueReadBuffer)          \
  F(clEnqueueUnmapMemObject)      \
  F(clEnqueueWriteBuffer)         \
  F(clFinish)                     \
  F(clFlush)                      \
  F(clGetDeviceIDs)               \
  F(clGetDeviceInfo)              \
  F(clGetEventInfo)               \
  F(clGetEventProfilingInfo)      \
  F(clGetKernelWorkGroupInfo)     \
  F(clGetPlatformIDs)             \
  F(clGetProgramBuildInfo)        \
  F(clGetProgramInfo)             \
  F(clReleaseCommandQueue)        \
  F(clReleaseContext)             \
  F(clReleaseEvent)               \
  F(clReleaseKernel)              \
  F(clReleaseMemObject)           \
  F(clReleaseProgram)             \
  F(clSetKernelArg)               \
  F(clWaitForEvents)

namespace convd::opencl {

struct Api {
// NOLINTNEXTLINE(bugprone-macro-parentheses): it is a member's name.
#define CONVD_DECLARE(name) std::add_pointer_t<decltype(::name)> name = nullptr;
  CONVD_OPENCL_FUNCTIONS(CONVD_DECLARE)
#undef CONVD_DECLARE
};

// Whether the loader is there. Cl() is valid only if so.
absl::Status LoadApi();
const Api& Cl();

absl::Status ToStatus(cl_int code, std::string_view call);

struct Release {
  void operator()(cl_context h) const { Cl().clReleaseContext(h); }
  void operator()(cl_command_queue h) const { Cl().clReleaseCommandQueue(h); }
  void operator()(cl_mem h) const { Cl().clReleaseMemObject(h); }
  void operator()(cl_program h) const { Cl().clReleaseProgram(h); }
  void operator()(cl_kernel h) const { Cl().clReleaseKernel(h); }
  void operator()(cl_event h) const { Cl().clReleaseEvent(h); }
};

template <typename Handle>
using Owned = std::unique_ptr<std::remove_pointer_t<Handle>, Release>;

// Calls a clCreate function, whose last parameter receives the error.
template <typename Function, typename... Arguments>
auto Create(std::string_view call, Function function, Arguments... arguments)
    -> absl::StatusOr<Owned<decltype(function(arguments..., nullptr))>> {
  cl_int code = CL_SUCCESS;
  Owned<decltype(function(arguments..., nullptr))> handle(
      function(arguments..., &code));
  if (code != CL_SUCCESS) return ToStatus(code, call);
  return handle;
}

}  // namespace convd::opencl

#endif  // CONVD_ENGINE_DEVICE_OPENCL_API_H_
