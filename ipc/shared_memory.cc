#include "ipc/shared_memory.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/stat.h>

#include <cerrno>
#include <cstring>
#include <string_view>
#include <utility>

#include "common/status_macros.h"

namespace convd {
namespace {

constexpr int64_t kTensorAlignment = 256;
constexpr int kPopulateWrite = 23;  // MADV_POPULATE_WRITE

int64_t RoundUp(int64_t value, int64_t step) {
  return (value + step - 1) / step * step;
}

}  // namespace

absl::StatusOr<std::shared_ptr<SharedMemory>> SharedMemory::Create(
    int64_t bytes) {
  FileDescriptor fd(memfd_create("convd", MFD_CLOEXEC | MFD_ALLOW_SEALING));
  if (!fd.valid() || ftruncate(fd.get(), RoundUp(bytes, getpagesize())) != 0 ||
      fcntl(fd.get(), F_ADD_SEALS, F_SEAL_SHRINK | F_SEAL_GROW | F_SEAL_SEAL) !=
          0) {
    return absl::ErrnoToStatus(errno, "cannot create shared memory");
  }
  ASSIGN_OR_RETURN(std::shared_ptr<SharedMemory> memory, Map(fd));
  // One call is quicker than a fault for each page. An old kernel refuses it.
  madvise(memory->bytes_.data(), memory->bytes_.size(), kPopulateWrite);
  memory->fd_ = std::move(fd);
  return memory;
}

absl::StatusOr<std::shared_ptr<SharedMemory>> SharedMemory::Map(
    const FileDescriptor& fd) {
  struct stat info{};
  if (fstat(fd.get(), &info) != 0) {
    return absl::ErrnoToStatus(errno, "cannot size shared memory");
  }
  const auto size = static_cast<size_t>(info.st_size);
  void* start =
      mmap(nullptr, size, PROT_READ | PROT_WRITE, MAP_SHARED, fd.get(), 0);
  if (start == MAP_FAILED) {
    return absl::ErrnoToStatus(errno, "cannot map shared memory");
  }
  return std::shared_ptr<SharedMemory>(
      new SharedMemory({static_cast<std::byte*>(start), size}));
}

SharedMemory::~SharedMemory() { munmap(bytes_.data(), bytes_.size()); }

void SharedMemory::Write(const ipc::v1::Extent& extent,
                         const absl::Cord& data) const {
  std::byte* next = At(extent).data();
  for (const std::string_view chunk : data.Chunks()) {
    std::memcpy(next, chunk.data(), chunk.size());
    next += chunk.size();
  }
}

ipc::v1::Extent ExtentPlanner::Add(int64_t bytes) {
  ipc::v1::Extent extent;
  extent.set_offset(RoundUp(total_bytes_, kTensorAlignment));
  extent.set_length(bytes);
  total_bytes_ = extent.offset() + bytes;
  return extent;
}

}  // namespace convd
