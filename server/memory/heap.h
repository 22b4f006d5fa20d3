// The server's heap is tcmalloc's. gRPC frees its buffers on other threads than
// made them, and under a flood glibc's arenas then grow, shrink and fault.
#ifndef CONVD_SERVER_MEMORY_HEAP_H_
#define CONVD_SERVER_MEMORY_HEAP_H_

namespace convd {

// Gives the system the free pages beyond those that the next requests may need.
// tcmalloc does that only as more is freed, so an idle server would keep them.
void TrimHeap();

}  // namespace convd

#endif  // CONVD_SERVER_MEMORY_HEAP_H_
