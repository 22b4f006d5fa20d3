// Hopper's instructions for warps with different jobs: barriers in local memory,
// the tensor memory accelerator, and moving registers between warps.

// Starts a line that needs the target sm_90a: see engine/device/ptx.h.
#define HOPPER "//sm_90a "

// An mbarrier takes 8 bytes. Its phase ends after `arrivals` arrivals, and once
// all bytes that were announced have come. Then the next phase starts.
FUNCTION void InitBarrier(uint barrier_at, int arrivals) {
  asm volatile("mbarrier.init.shared::cta.b64 [%0], %1;"
               :
               : "r"(barrier_at), "r"(arrivals)
               : "memory");
}

// Frees an mbarrier's memory for other uses.
FUNCTION void DropBarrier(uint barrier_at) {
  asm volatile("mbarrier.inval.shared::cta.b64 [%0];" : : "r"(barrier_at) : "memory");
}

// Must follow InitBarrier, before any other work item may use the mbarrier.
FUNCTION void PublishBarriers(void) {
  asm volatile("fence.mbarrier_init.release.cluster;" : : : "memory");
}

// Shows this work item's writes to local memory to wgmma.
FUNCTION void FenceAsyncProxy(void) {
  asm volatile("fence.proxy.async.shared::cta;" : : : "memory");
}

// Until the latest phase of this parity has ended. A new barrier is in phase 0,
// and counts as having ended an odd one.
FUNCTION void AwaitPhase(uint barrier_at, uint parity) {
  asm volatile(
      "{ .reg .pred ended;\n"
      "again: mbarrier.try_wait.parity.shared::cta.b64 ended, [%0], %1;\n"
      "@!ended bra again; }"
      :
      : "r"(barrier_at), "r"(parity)
      : "memory");
}

FUNCTION void ArriveIf(bool wanted, uint barrier_at) {
  asm volatile(
      "{ .reg .pred wanted; setp.ne.b32 wanted, %0, 0;\n"
      "@wanted mbarrier.arrive.shared::cta.b64 _, [%1]; }"
      :
      : "r"((int)wanted), "r"(barrier_at)
      : "memory");
}

// Arrives when this work item's earlier calls of CopyAsync have finished.
FUNCTION void ArriveAfterCopies(uint barrier_at) {
  asm volatile("cp.async.mbarrier.arrive.noinc.shared::cta.b64 [%0];"
               :
               : "r"(barrier_at)
               : "memory");
}

// Arrives, and announces that CopyBulk will bring `bytes`.
FUNCTION void ArriveExpecting(uint barrier_at, int bytes) {
  asm volatile("mbarrier.arrive.expect_tx.shared::cta.b64 _, [%0], %1;"
               :
               : "r"(barrier_at), "r"(bytes)
               : "memory");
}

// Has the tensor memory accelerator copy a run of whole chunks.
FUNCTION void CopyBulk(uint to, global const uchar* from, int bytes,
                       uint barrier_at) {
  asm volatile(
      "cp.async.bulk.shared::cluster.global.mbarrier::complete_tx::bytes"
      " [%0], [%1], %2, [%3];"
      :
      : "r"(to), "l"(from), "r"(bytes), "r"(barrier_at)
      : "memory");
}

// A kernel that moves registers must say how many each work item starts with.
#define START_WITH_REGISTERS(count) \
  asm volatile("//entry .maxnreg %0\n" : : "n"(count))
// These two are for four warps together. The second waits for others to shrink.
#define SHRINK_REGISTERS(count) \
  asm volatile(HOPPER "setmaxnreg.dec.sync.aligned.u32 %0;\n" : : "n"(count))
#define GROW_REGISTERS(count) \
  asm volatile(HOPPER "setmaxnreg.inc.sync.aligned.u32 %0;\n" : : "n"(count))
