#include "engine/device/gles/gles_device.h"

#include <algorithm>
#include <array>
#include <cstring>
#include <mutex>
#include <utility>
#include <vector>

#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "absl/time/clock.h"
#include "common/status_macros.h"

namespace convd::gles {
namespace {

constexpr GLenum kTimestamp = 0x8E28;  // GL_TIMESTAMP_EXT
constexpr GLuint64 kWaitNanoseconds = 1'000'000'000;
constexpr size_t kMaxKeptStagings = 4;
constexpr int64_t kMaxKeptStagingBytes = 64 << 20;

struct Memory final : DeviceBuffer {
  GLuint name = 0;
  int64_t bytes = 0;

  Memory() { Gl().glGenBuffers(1, &name); }
  Memory(const Memory&) = delete;
  Memory& operator=(const Memory&) = delete;
  ~Memory() override { Gl().glDeleteBuffers(1, &name); }
};

// For a copy, which must come after what kernels do to the buffer.
void Bind(GLenum target, DeviceBuffer& buffer) {
  Gl().glMemoryBarrier(GL_BUFFER_UPDATE_BARRIER_BIT);
  Gl().glBindBuffer(target, static_cast<Memory&>(buffer).name);
}

// Programs are dropped on threads that have no context. The next compile
// deletes them.
struct Graveyard {
  std::mutex mutex;
  std::vector<GLuint> programs;
};

struct Kernel final : DeviceKernel {
  Graveyard& graveyard;
  GLuint program = Gl().glCreateProgram();
  std::string binary;  // The format, then the driver's bytes.
  bool launched = false;

  explicit Kernel(Graveyard& graveyard) : graveyard(graveyard) {}
  Kernel(const Kernel&) = delete;
  Kernel& operator=(const Kernel&) = delete;
  ~Kernel() override {
    const std::scoped_lock lock(graveyard.mutex);
    graveyard.programs.push_back(program);
  }
  std::string TakeBinary() override { return std::move(binary); }

  GLint Get(GLenum what) const {
    GLint value = 0;
    Gl().glGetProgramiv(program, what, &value);
    return value;
  }
};

absl::Status LinkSource(Kernel& kernel, const std::string& source) {
  const GLuint shader = Gl().glCreateShader(GL_COMPUTE_SHADER);
  const char* text = source.c_str();
  Gl().glShaderSource(shader, 1, &text, nullptr);
  Gl().glCompileShader(shader);
  std::array<char, 2000> compile_log{};
  std::array<char, 2000> link_log{};
  Gl().glGetShaderInfoLog(shader, compile_log.size(), nullptr,
                          compile_log.data());
  Gl().glAttachShader(kernel.program, shader);
  Gl().glDeleteShader(shader);
  Gl().glLinkProgram(kernel.program);
  if (kernel.Get(GL_LINK_STATUS) == GL_FALSE) {
    Gl().glGetProgramInfoLog(kernel.program, link_log.size(), nullptr,
                             link_log.data());
    return absl::InternalError(absl::StrCat(
        "a kernel failed to build: ", compile_log.data(), link_log.data()));
  }
  if (const GLint size = kernel.Get(GL_PROGRAM_BINARY_LENGTH); size > 0) {
    GLenum format = 0;
    kernel.binary.resize(sizeof(format) + size);
    Gl().glGetProgramBinary(kernel.program, size, nullptr, &format,
                            &kernel.binary[sizeof(format)]);
    std::memcpy(kernel.binary.data(), &format, sizeof(format));
  }
  return TakeError("glLinkProgram");
}

absl::Status LinkBinary(Kernel& kernel, const std::string& binary) {
  GLenum format = 0;
  if (binary.size() > sizeof(format)) {
    std::memcpy(&format, binary.data(), sizeof(format));
    Gl().glProgramBinary(kernel.program, format, &binary[sizeof(format)],
                         static_cast<GLsizei>(binary.size() - sizeof(format)));
  }
  RETURN_IF_ERROR(TakeError("glProgramBinary"));
  if (kernel.Get(GL_LINK_STATUS) == GL_FALSE) {
    return absl::InternalError("the driver refuses a stored kernel");
  }
  return absl::OkStatus();
}

absl::StatusOr<std::unique_ptr<Memory>> NewMemory(int64_t bytes, GLenum usage) {
  auto memory = std::make_unique<Memory>();
  memory->bytes = bytes;
  Bind(GL_COPY_WRITE_BUFFER, *memory);
  Gl().glBufferData(GL_COPY_WRITE_BUFFER, bytes, nullptr, usage);
  RETURN_IF_ERROR(TakeError("glBufferData"));
  return memory;
}

// GLES reads a buffer only by mapping it, which blocks, and lets a driver move
// the buffer to host memory, where kernels are slow. So a download is copied to
// a staging buffer, and waits here for the event that follows it.
struct Readback {
  std::shared_ptr<Memory> from;
  std::span<std::byte> to;
};

struct Event final : DeviceEvent {
  GLuint query = 0;
  GLsync sync = nullptr;
  std::vector<Readback> readbacks;
  int64_t transfer_ns = 0;  // On the host's clock: GLES copies as it is called.

  Event() = default;
  Event(const Event&) = delete;
  Event& operator=(const Event&) = delete;
  ~Event() override {
    Gl().glDeleteSync(sync);
    Gl().glDeleteQueries(1, &query);
  }

  absl::Status Wait() override {
    GLenum result = GL_TIMEOUT_EXPIRED;
    while (result == GL_TIMEOUT_EXPIRED) {
      result = Gl().glClientWaitSync(sync, 0, kWaitNanoseconds);
    }
    for (const Readback& readback : std::exchange(readbacks, {})) {
      const int64_t start = absl::GetCurrentTimeNanos();
      Bind(GL_COPY_READ_BUFFER, *readback.from);
      const void* mapped = Gl().glMapBufferRange(
          GL_COPY_READ_BUFFER, 0, std::ssize(readback.to), GL_MAP_READ_BIT);
      if (mapped != nullptr) {
        std::memcpy(readback.to.data(), mapped, readback.to.size());
      }
      if (mapped == nullptr ||
          Gl().glUnmapBuffer(GL_COPY_READ_BUFFER) == GL_FALSE) {
        RETURN_IF_ERROR(TakeError("glMapBufferRange"));
        return absl::InternalError("the driver lost a buffer's contents");
      }
      transfer_ns += absl::GetCurrentTimeNanos() - start;
    }
    return TakeError("glClientWaitSync");
  }

  bool Reached() override {
    return Gl().glClientWaitSync(sync, 0, 0) != GL_TIMEOUT_EXPIRED;
  }

  int64_t TransferNanoseconds() override { return transfer_ns; }

  absl::StatusOr<int64_t> Nanoseconds() override {
    if (query == 0) {
      return absl::FailedPreconditionError(
          "timing needs GL_EXT_disjoint_timer_query, which the driver lacks");
    }
    GLuint64 time = 0;
    Gl().glGetQueryObjectui64vEXT(query, GL_QUERY_RESULT, &time);
    return static_cast<int64_t>(time);
  }
};

class GlesDevice final : public Device {
 public:
  explicit GlesDevice(DeviceInfo info) : info_(std::move(info)) {}

  absl::Status Open(EGLDisplay display) {
    ASSIGN_OR_RETURN(context_, Context::Create(display, nullptr));
    ASSIGN_OR_RETURN(compiler_, Context::Create(display, context_.get()));
    return absl::OkStatus();
  }

  const DeviceInfo& info() const override { return info_; }

  absl::StatusOr<std::unique_ptr<DeviceKernel>> Compile(
      const std::string& source) override {
    return Link(LinkSource, source);
  }

  absl::StatusOr<std::unique_ptr<DeviceKernel>> Load(
      const std::string& binary) override {
    return Link(LinkBinary, binary);
  }

  // GLES has no way to.
  absl::StatusOr<std::shared_ptr<void>> Pin(
      std::span<std::byte> /*memory*/) override {
    return std::shared_ptr<void>();
  }

  absl::StatusOr<std::shared_ptr<void>> AttachThread() override {
    ASSIGN_OR_RETURN(std::shared_ptr<void> current, context_->MakeCurrent());
    has_timer_ = absl::StrContains(
        reinterpret_cast<const char*>(Gl().glGetString(GL_EXTENSIONS)),
        "GL_EXT_disjoint_timer_query");
    // Buffers can be deleted only while the context is current.
    return std::shared_ptr<void>(this,
                                 [this, current](void*) { staging_.clear(); });
  }

  absl::StatusOr<std::unique_ptr<DeviceBuffer>> Allocate(
      int64_t bytes) override {
    return NewMemory(bytes, GL_STATIC_COPY);
  }

  // A context has one order for all of its work.
  void UseLane(int /*lane*/) override {}

  absl::Status Upload(DeviceBuffer& to, HostPieces from) override {
    const int64_t start = absl::GetCurrentTimeNanos();
    Bind(GL_COPY_WRITE_BUFFER, to);
    for (GLintptr offset = 0; const auto piece : from) {
      Gl().glBufferSubData(GL_COPY_WRITE_BUFFER, offset, std::ssize(piece),
                           piece.data());
      offset += std::ssize(piece);
    }
    upload_ns_ += absl::GetCurrentTimeNanos() - start;
    return TakeError("glBufferSubData");
  }

  absl::Status Download(DeviceBuffer& from, std::span<std::byte> to) override {
    ASSIGN_OR_RETURN(const std::shared_ptr<Memory> staging,
                     Staging(std::ssize(to)));
    readbacks_.push_back({staging, to});
    return Copy(from, *staging, {.run = std::ssize(to), .rows = 1});
  }

  absl::Status Copy(DeviceBuffer& from, DeviceBuffer& to,
                    const CopyRows& rows) override {
    Bind(GL_COPY_READ_BUFFER, from);
    Bind(GL_COPY_WRITE_BUFFER, to);
    for (int64_t row = 0; row < rows.rows; ++row) {
      Gl().glCopyBufferSubData(GL_COPY_READ_BUFFER, GL_COPY_WRITE_BUFFER,
                               rows.from_offset + row * rows.from_pitch,
                               rows.to_offset + row * rows.to_pitch, rows.run);
    }
    return TakeError("glCopyBufferSubData");
  }

  absl::Status Run(const Launch& launch) override {
    auto& kernel = *static_cast<Kernel*>(launch.kernel);
    Gl().glUseProgram(kernel.program);
    GLuint index = 0;
    for (DeviceBuffer* buffer : launch.buffers) {
      // A pooled buffer may be larger than the plan asked for.
      const auto& memory = *static_cast<Memory*>(buffer);
      Gl().glBindBufferRange(
          GL_SHADER_STORAGE_BUFFER, index++, memory.name, 0,
          std::min(memory.bytes, info_.limits.binding_bytes));
    }
    // Values past the last one that the kernel uses are ignored.
    Gl().glUniform1iv(0, static_cast<GLsizei>(launch.arguments.size()),
                      launch.arguments.data());
    Gl().glDispatchCompute(launch.groups, 1, 1);
    Gl().glMemoryBarrier(GL_SHADER_STORAGE_BARRIER_BIT);
    // Asking for errors is slow, so once a kernel has worked Mark does it.
    if (!kernel.launched) RETURN_IF_ERROR(TakeError("glDispatchCompute"));
    kernel.launched = true;
    return absl::OkStatus();
  }

  absl::StatusOr<std::unique_ptr<DeviceEvent>> Mark(bool timed) override {
    auto event = std::make_unique<Event>();
    if (timed && has_timer_) {
      Gl().glGenQueries(1, &event->query);
      Gl().glQueryCounterEXT(event->query, kTimestamp);
    }
    event->sync = Gl().glFenceSync(GL_SYNC_GPU_COMMANDS_COMPLETE, 0);
    event->readbacks = std::exchange(readbacks_, {});
    event->transfer_ns = std::exchange(upload_ns_, 0);
    Gl().glFlush();
    RETURN_IF_ERROR(TakeError("a dispatch"));
    return event;
  }

  // Only Upload and Wait touch host memory, and both do so before they return.
  absl::Status Drain() override {
    readbacks_.clear();
    return absl::OkStatus();
  }

 private:
  absl::StatusOr<std::shared_ptr<Memory>> Staging(int64_t bytes) {
    for (const std::shared_ptr<Memory>& kept : staging_) {
      if (kept.use_count() == 1 && kept->bytes >= bytes) return kept;
    }
    ASSIGN_OR_RETURN(std::shared_ptr<Memory> fresh,
                     NewMemory(bytes, GL_STREAM_READ));
    if (bytes <= kMaxKeptStagingBytes) staging_.push_back(fresh);
    if (staging_.size() > kMaxKeptStagings) staging_.erase(staging_.begin());
    return fresh;
  }

  absl::StatusOr<std::unique_ptr<DeviceKernel>> Link(
      absl::Status (*link)(Kernel&, const std::string&),
      const std::string& from) {
    const std::scoped_lock compiling(compiler_mutex_);
    ASSIGN_OR_RETURN(const auto current, compiler_->MakeCurrent());
    {
      const std::scoped_lock lock(graveyard_.mutex);
      for (const GLuint dead : graveyard_.programs) Gl().glDeleteProgram(dead);
      graveyard_.programs.clear();
    }
    auto kernel = std::make_unique<Kernel>(graveyard_);
    RETURN_IF_ERROR(link(*kernel, from));
    Gl().glFinish();  // Makes the program visible to the other context.
    return kernel;
  }

  DeviceInfo info_;
  std::unique_ptr<Context> context_;  // The device thread's.
  bool has_timer_ = false;
  std::vector<Readback> readbacks_;
  std::vector<std::shared_ptr<Memory>> staging_;
  int64_t upload_ns_ = 0;  // Since the last Mark.
  std::mutex compiler_mutex_;
  std::unique_ptr<Context> compiler_;
  Graveyard graveyard_;
};

}  // namespace

absl::StatusOr<std::shared_ptr<Device>> OpenDevice(EGLDisplay display,
                                                   DeviceInfo info) {
  auto device = std::make_shared<GlesDevice>(std::move(info));
  RETURN_IF_ERROR(device->Open(display));
  return device;
}

}  // namespace convd::gles
