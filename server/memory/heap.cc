#include "server/memory/heap.h"

#include <gperftools/malloc_extension.h>

#include <cstddef>

namespace convd {

void TrimHeap() {
  constexpr size_t kKeptBytes = 64 << 20;
  MallocExtension& heap = *MallocExtension::instance();
  size_t free_bytes = 0;
  heap.GetNumericProperty("tcmalloc.pageheap_free_bytes", &free_bytes);
  if (free_bytes > kKeptBytes) heap.ReleaseToSystem(free_bytes - kKeptBytes);
}

}  // namespace convd
