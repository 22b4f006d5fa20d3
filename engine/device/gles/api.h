// The host's EGL, opened at run time, and the GLES functions found through it.
#ifndef CONVD_ENGINE_DEVICE_GLES_API_H_
#define CONVD_ENGINE_DEVICE_GLES_API_H_

#include <EGL/egl.h>
#include <EGL/eglext.h>
#include <GLES3/gl31.h>

#include <memory>
#include <string_view>
#include <type_traits>

#include "absl/status/statusor.h"

#define CONVD_GLES_FUNCTIONS(F) \
  F(eglBindAPI)                 \
  F(eglCreateContext)           \
  F(eglDestroyContext)          \
  F(eglGetError)                \
  F(eglInitialize)              \
  F(eglMakeCurrent)             \
  F(glAttachShader)             \
  F(glBindBuffer)               \
  F(glBindBufferRange)          \
  F(glBufferData)               \
  F(glBufferSubData)            \
  F(glClientWaitSync)           \
  F(glCompileShader)            \
  F(glCopyBufferSubData)        \
  F(glCreateProgram)            \
  F(glCreateShader)             \
  F(glDeleteBuffers)            \
  F(glDeleteProgram)            \
  F(glDeleteQueries)            \
  F(glDeleteShader)             \
  F(glDeleteSync)               \
  F(glDispatchCompute)          \
  F(glFenceSync)                \
  F(glFinish)                   \
  F(glFlush)                    \
  F(glGenBuffers)               \
  F(glGenQueries)               \
  F(glGetError)                 \
  F(glGetInteger64v)            \
  F(glGetIntegeri_v)            \
  F(glGetProgramBinary)         \
  F(glGetProgramInfoLog)        \
  F(glGetProgramiv)             \
  F(glGetShaderInfoLog)         \
  F(glGetString)                \
  F(glLinkProgram)              \
  F(glMapBufferRange)           \
  F(glMemoryBarrier)            \
  F(glProgramBinary)            \
  F(glShaderSource)             \
  F(glUniform1iv)               \
  F(glUnmapBuffer)              \
  F(glUseProgram)

namespace convd::gles {

struct Api {
// NOLINTNEXTLINE(bugprone-macro-parentheses): it is a member's name.
#define CONVD_DECLARE(name) std::add_pointer_t<decltype(::name)> name = nullptr;
  CONVD_GLES_FUNCTIONS(CONVD_DECLARE)
#undef CONVD_DECLARE
  PFNEGLQUERYDEVICESEXTPROC eglQueryDevicesEXT = nullptr;
  PFNEGLGETPLATFORMDISPLAYEXTPROC eglGetPlatformDisplayEXT = nullptr;
  // Of GL_EXT_disjoint_timer_query: call them only if a context lists it.
  void (*glQueryCounterEXT)(GLuint, GLenum) = nullptr;
  void (*glGetQueryObjectui64vEXT)(GLuint, GLenum, GLuint64*) = nullptr;
};

// Whether EGL is there. Gl() is valid only if so.
absl::Status LoadApi();
const Api& Gl();

// The current context's pending error, if any.
absl::Status TakeError(std::string_view call);

// A headless OpenGL ES 3.1 context.
class Context {
 public:
  // It shares buffers and programs with `sibling`, if that is not null.
  static absl::StatusOr<std::unique_ptr<Context>> Create(
      EGLDisplay display, const Context* sibling);
  // One of desktop OpenGL, for what drivers tell only there.
  static absl::StatusOr<std::unique_ptr<Context>> CreateDesktop(
      EGLDisplay display);
  Context(const Context&) = delete;
  Context& operator=(const Context&) = delete;
  ~Context();

  // Current on this thread, and no other, until the handle is dropped.
  absl::StatusOr<std::shared_ptr<void>> MakeCurrent();

 private:
  Context(EGLDisplay display, EGLContext context)
      : display_(display), context_(context) {}

  EGLDisplay display_;
  EGLContext context_;
};

}  // namespace convd::gles

#endif  // CONVD_ENGINE_DEVICE_GLES_API_H_
