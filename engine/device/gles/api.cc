#include "engine/device/gles/api.h"

#include <dlfcn.h>

#include <array>

#include "absl/base/no_destructor.h"
#include "absl/strings/str_cat.h"

namespace convd::gles {
namespace {

absl::StatusOr<Api> Open() {
  void* library = dlopen("libEGL.so.1", RTLD_NOW);
  if (library == nullptr) {
    return absl::UnavailableError(
        "no EGL loader (libEGL.so.1). Install it: on Debian and Ubuntu, the "
        "packages libegl1 and libgles2");
  }
  const auto find = reinterpret_cast<decltype(&eglGetProcAddress)>(
      dlsym(library, "eglGetProcAddress"));
  Api api;
#define CONVD_FIND(name) \
  api.name = reinterpret_cast<decltype(api.name)>(find(#name));
#define CONVD_REQUIRE(name)                                                   \
  CONVD_FIND(name)                                                            \
  if (api.name == nullptr) {                                                  \
    return absl::UnavailableError("EGL lacks " #name                          \
                                  ". Install your GPU's EGL driver, or Mesa " \
                                  "(libegl-mesa0 and libgl1-mesa-dri)");      \
  }
  CONVD_REQUIRE(eglQueryDevicesEXT)
  CONVD_REQUIRE(eglGetPlatformDisplayEXT)
  CONVD_GLES_FUNCTIONS(CONVD_REQUIRE)
  CONVD_FIND(glQueryCounterEXT)
  CONVD_FIND(glGetQueryObjectui64vEXT)
#undef CONVD_REQUIRE
#undef CONVD_FIND
  return api;
}

const absl::StatusOr<Api>& Loaded() {
  static const absl::NoDestructor<absl::StatusOr<Api>> kApi(Open());
  return *kApi;
}

absl::Status EglFailure(std::string_view call) {
  return absl::InternalError(absl::StrCat(call, " failed with EGL error 0x",
                                          absl::Hex(Gl().eglGetError())));
}

}  // namespace

absl::Status LoadApi() { return Loaded().status(); }

const Api& Gl() { return *Loaded(); }

absl::Status TakeError(std::string_view call) {
  const GLenum error = Gl().glGetError();
  if (error == GL_NO_ERROR) return absl::OkStatus();
  if (error == GL_OUT_OF_MEMORY) {
    return absl::ResourceExhaustedError(
        absl::StrCat("the device is out of memory (", call, ")"));
  }
  return absl::InternalError(
      absl::StrCat(call, " failed with GL error 0x", absl::Hex(error)));
}

absl::StatusOr<std::unique_ptr<Context>> Context::Create(
    EGLDisplay display, const Context* sibling) {
  // A display is shared by the whole process, so it is never terminated.
  if (Gl().eglInitialize(display, nullptr, nullptr) == EGL_FALSE) {
    return EglFailure("eglInitialize");
  }
  Gl().eglBindAPI(EGL_OPENGL_ES_API);
  const std::array<EGLint, 5> attributes = {
      EGL_CONTEXT_MAJOR_VERSION, 3, EGL_CONTEXT_MINOR_VERSION, 1, EGL_NONE};
  EGLContext context = Gl().eglCreateContext(
      display, EGL_NO_CONFIG_KHR,
      sibling != nullptr ? sibling->context_ : EGL_NO_CONTEXT,
      attributes.data());
  if (context == EGL_NO_CONTEXT) return EglFailure("eglCreateContext");
  return std::unique_ptr<Context>(new Context(display, context));
}

absl::StatusOr<std::unique_ptr<Context>> Context::CreateDesktop(
    EGLDisplay display) {
  if (Gl().eglBindAPI(EGL_OPENGL_API) == EGL_FALSE)
    return EglFailure("eglBindAPI");
  EGLContext context = Gl().eglCreateContext(display, EGL_NO_CONFIG_KHR,
                                             EGL_NO_CONTEXT, nullptr);
  if (context == EGL_NO_CONTEXT) return EglFailure("eglCreateContext");
  return std::unique_ptr<Context>(new Context(display, context));
}

Context::~Context() { Gl().eglDestroyContext(display_, context_); }

absl::StatusOr<std::shared_ptr<void>> Context::MakeCurrent() {
  if (Gl().eglMakeCurrent(display_, EGL_NO_SURFACE, EGL_NO_SURFACE, context_) ==
      EGL_FALSE) {
    return EglFailure("eglMakeCurrent");
  }
  return std::shared_ptr<void>(display_, [](EGLDisplay display) {
    Gl().eglMakeCurrent(display, EGL_NO_SURFACE, EGL_NO_SURFACE,
                        EGL_NO_CONTEXT);
  });
}

}  // namespace convd::gles
