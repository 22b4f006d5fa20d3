#include "engine/device/opencl/compiler.h"

#include <utility>

#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "common/status_macros.h"
#include "engine/device/ptx.h"

namespace convd::opencl {
namespace {

absl::Status Build(cl_program program, cl_device_id device, int ptx_target) {
  const std::string options =
      absl::StrCat("-cl-std=CL1.2 -w -DPTX_TARGET=", ptx_target);
  const cl_int code = Cl().clBuildProgram(program, 1, &device, options.c_str(),
                                          nullptr, nullptr);
  if (code == CL_SUCCESS) return absl::OkStatus();
  size_t size = 0;
  Cl().clGetProgramBuildInfo(program, device, CL_PROGRAM_BUILD_LOG, 0, nullptr,
                             &size);
  std::string log(size, '\0');
  Cl().clGetProgramBuildInfo(program, device, CL_PROGRAM_BUILD_LOG, size,
                             log.data(), nullptr);
  return absl::InternalError(absl::StrCat("a kernel failed to build (", code,
                                          "): ", log.substr(0, 2000)));
}

absl::StatusOr<std::string> BinaryOf(cl_program program) {
  size_t size = 0;
  RETURN_IF_ERROR(
      ToStatus(Cl().clGetProgramInfo(program, CL_PROGRAM_BINARY_SIZES,
                                     sizeof(size), &size, nullptr),
               "clGetProgramInfo"));
  std::string binary(size, '\0');
  char* data = binary.data();
  RETURN_IF_ERROR(
      ToStatus(Cl().clGetProgramInfo(program, CL_PROGRAM_BINARIES, sizeof(data),
                                     static_cast<void*>(&data), nullptr),
               "clGetProgramInfo"));
  return binary;
}

}  // namespace

absl::StatusOr<Built> BuildSource(cl_context context, cl_device_id device,
                                  const std::string& source, int ptx_target,
                                  bool want_binary) {
  const char* text = source.c_str();
  Built built;
  ASSIGN_OR_RETURN(built.program, Create("clCreateProgramWithSource",
                                         Cl().clCreateProgramWithSource,
                                         context, 1U, &text, nullptr));
  RETURN_IF_ERROR(Build(built.program.get(), device, ptx_target));
  const bool hopper = absl::StrContains(source, kHopperMark);
  if (!hopper && !want_binary) return built;
  ASSIGN_OR_RETURN(built.binary, BinaryOf(built.program.get()));
  if (!hopper) return built;
  return BuildBinary(context, device, EnableHopper(built.binary));
}

absl::StatusOr<Built> BuildBinary(cl_context context, cl_device_id device,
                                  const std::string& binary) {
  const size_t size = binary.size();
  const auto* data = reinterpret_cast<const unsigned char*>(binary.data());
  Built built{.binary = binary};
  ASSIGN_OR_RETURN(
      built.program,
      Create("clCreateProgramWithBinary", Cl().clCreateProgramWithBinary,
             context, 1U, &device, &size, &data, nullptr));
  RETURN_IF_ERROR(Build(built.program.get(), device, 0));
  return built;
}

}  // namespace convd::opencl
