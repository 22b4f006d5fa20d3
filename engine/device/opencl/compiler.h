// Builds OpenCL programs.
#ifndef CONVD_ENGINE_DEVICE_OPENCL_COMPILER_H_
#define CONVD_ENGINE_DEVICE_OPENCL_COMPILER_H_

#include <string>

#include "engine/device/opencl/api.h"

namespace convd::opencl {

struct Built {
  Owned<cl_program> program;
  std::string binary;  // What BuildBinary takes. May be empty.
};

absl::StatusOr<Built> BuildSource(cl_context context, cl_device_id device,
                                  const std::string& source, int ptx_target,
                                  bool want_binary);
absl::StatusOr<Built> BuildBinary(cl_context context, cl_device_id device,
                                  const std::string& binary);

}  // namespace convd::opencl

#endif  // CONVD_ENGINE_DEVICE_OPENCL_COMPILER_H_
