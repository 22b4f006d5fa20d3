#include <algorithm>
#include <array>
#include <cmath>
#include <functional>
#include <limits>

#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "common/status_macros.h"
#include "engine/device/backend.h"
#include "engine/device/gles/api.h"
#include "engine/device/gles/gles_device.h"

namespace convd {
namespace {

using gles::Gl;

// For a driver without GL_NVX_gpu_memory_info.
constexpr int64_t kAssumedMemoryBytes = int64_t{4} << 30;
constexpr GLenum kDedicatedMemoryKib = 0x9047;

constexpr std::string_view kNanProbe = R"(#version 310 es
layout(local_size_x = 1) in;
layout(location = 0) uniform int arguments[1];
layout(std430, binding = 0) buffer Block { highp float x[]; };
void main() { x[arguments[0]] = x[0] * x[2] + x[2]; x[1] = x[1] * x[2] + x[2]; }
)";

std::string Text(GLenum what) {
  return reinterpret_cast<const char*>(Gl().glGetString(what));
}

int64_t Number(GLenum what) {
  GLint64 value = 0;
  Gl().glGetInteger64v(what, &value);
  return value;
}

int64_t FirstAxis(GLenum what) {
  GLint value = 0;
  Gl().glGetIntegeri_v(what, 0, &value);
  return value;
}

// NVIDIA and Mesa tell the size of memory, but only to a desktop OpenGL
// context. 0 if the driver does not.
int64_t DedicatedMemoryBytes(EGLDisplay display) {
  const auto context = gles::Context::CreateDesktop(display);
  if (!context.ok()) return 0;
  const auto current = (*context)->MakeCurrent();
  if (!current.ok() ||
      !absl::StrContains(Text(GL_EXTENSIONS), "GL_NVX_gpu_memory_info"))
    return 0;
  return Number(kDedicatedMemoryKib) << 10;
}

absl::StatusOr<DeviceInfo> Query(EGLDisplay display) {
  ASSIGN_OR_RETURN(const auto context, gles::Context::Create(display, nullptr));
  ASSIGN_OR_RETURN(const auto current, context->MakeCurrent());
  DeviceInfo info{
      .backend = Backend::kGles,
      .name = Text(GL_RENDERER),
      .vendor = Text(GL_VENDOR),
      .driver = Text(GL_VERSION),
      .limits = {
          .group_size = static_cast<int>(
              std::min(Number(GL_MAX_COMPUTE_WORK_GROUP_INVOCATIONS),
                       FirstAxis(GL_MAX_COMPUTE_WORK_GROUP_SIZE))),
          .group_count = FirstAxis(GL_MAX_COMPUTE_WORK_GROUP_COUNT),
          .local_bytes = Number(GL_MAX_COMPUTE_SHARED_MEMORY_SIZE),
          .bindings =
              static_cast<int>(Number(GL_MAX_COMPUTE_SHADER_STORAGE_BLOCKS)),
          .binding_bytes = Number(GL_MAX_SHADER_STORAGE_BLOCK_SIZE) / 16 * 16}};
  info.is_gpu = !absl::StrContains(info.name, "llvmpipe") &&
                !absl::StrContains(info.name, "softpipe") &&
                !absl::StrContains(info.name, "SwiftShader");
  return info;
}

// Whether arithmetic keeps a NaN and an infinity.
absl::StatusOr<bool> ProbeNan(Device& device) {
  ASSIGN_OR_RETURN(const auto kernel, device.Compile(std::string(kNanProbe)));
  ASSIGN_OR_RETURN(const auto attached, device.AttachThread());
  std::array<float, 4> values = {NAN, std::numeric_limits<float>::infinity(),
                                 2};
  ASSIGN_OR_RETURN(const auto buffer, device.Allocate(sizeof(values)));
  const auto bytes = std::as_writable_bytes(std::span(values));
  RETURN_IF_ERROR(device.Upload(*buffer, {bytes}));
  RETURN_IF_ERROR(
      device.Run({kernel.get(), std::array{buffer.get()}, std::array{3}}));
  RETURN_IF_ERROR(device.Download(*buffer, bytes));
  ASSIGN_OR_RETURN(const auto event, device.Mark(false));
  RETURN_IF_ERROR(event->Wait());
  return std::isnan(values[3]) && std::isinf(values[1]);
}

absl::StatusOr<FoundDevice> Describe(EGLDeviceEXT id) {
  EGLDisplay display =
      Gl().eglGetPlatformDisplayEXT(EGL_PLATFORM_DEVICE_EXT, id, nullptr);
  ASSIGN_OR_RETURN(DeviceInfo info, Query(display));
  info.memory_bytes = info.is_gpu ? DedicatedMemoryBytes(display) : 0;
  info.memory_is_assumed = info.memory_bytes == 0;
  if (info.memory_is_assumed) info.memory_bytes = kAssumedMemoryBytes;
  ASSIGN_OR_RETURN(const auto device, gles::OpenDevice(display, info));
  ASSIGN_OR_RETURN(info.keeps_nan, ProbeNan(*device));
  return FoundDevice{.info = info,
                     .open = std::bind_front(gles::OpenDevice, display)};
}

}  // namespace

std::vector<FoundDevice> FindGlesDevices(std::vector<std::string>& problems) {
  if (const absl::Status status = gles::LoadApi(); !status.ok()) {
    problems.push_back(absl::StrCat("GLES: ", status.message(), "."));
    return {};
  }
  std::array<EGLDeviceEXT, 64> ids{};
  EGLint count = 0;
  Gl().eglQueryDevicesEXT(ids.size(), ids.data(), &count);
  if (count == 0) {
    problems.emplace_back(
        "GLES: EGL lists no device. Install your GPU's EGL driver, or Mesa "
        "(libegl-mesa0 and libgl1-mesa-dri) to run on the CPU.");
  }
  std::vector<FoundDevice> found;
  for (EGLint index = 0; index < count; ++index) {
    absl::StatusOr<FoundDevice> device = Describe(ids[index]);
    if (device.ok()) {
      found.push_back(*std::move(device));
    } else {
      problems.push_back(absl::StrCat("GLES: EGL device ", index,
                                      " gives no OpenGL ES 3.1 context (",
                                      device.status().message(),
                                      "). Check its driver, and that this user "
                                      "may open /dev/dri/renderD*."));
    }
  }
  return found;
}

}  // namespace convd
