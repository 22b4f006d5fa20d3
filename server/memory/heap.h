// The server's heap is tcmalloc's. gRPC allocates a buffer on one thread and
// frees it on another. Under load, that makes glibc's arenas grow and shrink
// all the time, at the cost of page faults.
#ifndef CONVD_SERVER_MEMORY_HEAP_H_
#define CONVD_SERVER_MEMORY_HEAP_H_

namespace convd {

// Gives the system the free pages beyond those that the next requests may need.
// tcmalloc does that only as more is freed, so an idle server would keep them.
void TrimHeap();

}  // namespace convd

#endif  // CONVD_SERVER_MEMORY_HEAP_H_
