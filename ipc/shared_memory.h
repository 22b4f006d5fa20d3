// Memory that the server shares with engines: a memfd and its mapping.
#ifndef CONVD_IPC_SHARED_MEMORY_H_
#define CONVD_IPC_SHARED_MEMORY_H_

#include <cstddef>
#include <cstdint>
#include <memory>
#include <span>
#include <string_view>

#include "absl/status/statusor.h"
#include "absl/strings/cord.h"
#include "convd/ipc/v1/ipc.pb.h"
#include "ipc/file_descriptor.h"

namespace convd {

inline std::string_view AsChars(std::span<const std::byte> bytes) {
  return {reinterpret_cast<const char*>(bytes.data()), bytes.size()};
}

class SharedMemory {
 public:
  // Whole pages of zeros. The size is sealed, so no mapping can lose its pages.
  static absl::StatusOr<std::shared_ptr<SharedMemory>> Create(int64_t bytes);
  // Maps what another process created. The result has no fd().
  static absl::StatusOr<std::shared_ptr<SharedMemory>> Map(
      const FileDescriptor& fd);

  SharedMemory(const SharedMemory&) = delete;
  SharedMemory& operator=(const SharedMemory&) = delete;
  ~SharedMemory();

  int fd() const { return fd_.get(); }
  std::span<std::byte> bytes() const { return bytes_; }
  std::span<std::byte> At(const ipc::v1::Extent& extent) const {
    return bytes_.subspan(extent.offset(), extent.length());
  }
  // `data` must be no longer than `extent`.
  void Write(const ipc::v1::Extent& extent, const absl::Cord& data) const;

 private:
  explicit SharedMemory(std::span<std::byte> bytes) : bytes_(bytes) {}

  FileDescriptor fd_;
  std::span<std::byte> bytes_;
};

// Lays out tensors one after another, each aligned.
class ExtentPlanner {
 public:
  ipc::v1::Extent Add(int64_t bytes);
  int64_t total_bytes() const { return total_bytes_; }

 private:
  int64_t total_bytes_ = 0;
};

}  // namespace convd

#endif  // CONVD_IPC_SHARED_MEMORY_H_
