#ifndef CONVD_IPC_FILE_DESCRIPTOR_H_
#define CONVD_IPC_FILE_DESCRIPTOR_H_

#include <unistd.h>

#include <utility>

namespace convd {

// Owns a file descriptor, or none if it is negative.
class FileDescriptor {
 public:
  FileDescriptor() = default;
  explicit FileDescriptor(int fd) : fd_(fd) {}
  FileDescriptor(FileDescriptor&& other) noexcept
      : fd_(std::exchange(other.fd_, -1)) {}
  FileDescriptor& operator=(FileDescriptor&& other) noexcept {
    std::swap(fd_, other.fd_);
    return *this;
  }
  ~FileDescriptor() {
    if (valid()) close(fd_);
  }

  bool valid() const { return fd_ >= 0; }
  int get() const { return fd_; }

 private:
  int fd_ = -1;
};

}  // namespace convd

#endif  // CONVD_IPC_FILE_DESCRIPTOR_H_
