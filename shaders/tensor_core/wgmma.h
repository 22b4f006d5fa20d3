// Hopper's wgmma, by which four warps multiply 64 rows together, asynchronously. They
// read the second operand from local memory through a descriptor, and the first
// either likewise or from registers. The product has WARP_N columns.

#define ALIGNMENT 1024

#define WGMMA_TEXT(shape, sums, add, a, b, options)                          \
  "{ .reg .pred add; setp.ne.b32 add, " add ", 0;\n" HOPPER                  \
  "wgmma.mma_async.sync.aligned.m64" shape MMA_DEPTH MMA_SUM MMA_OPERANDS    \
  " {" sums "}, " a ", " b ", add" options ";\n}"
// Floats may be negated, and float16 in local memory transposed. None is.
#if TYPE >= INT8
#define SIGNS ""
#else
#define SIGNS ", 1, 1"
#endif
#if OPERAND_TYPE == FLOAT16
#define AS_IT_LIES ", 0"
#else
#define AS_IT_LIES ""
#endif
#define FROM_LOCAL(shape, sums, add, b, a, registers) \
  WGMMA_TEXT(shape, sums, add, a, b, SIGNS AS_IT_LIES AS_IT_LIES)
#define FROM_REGISTERS(shape, sums, add, b, a, registers) \
  WGMMA_TEXT(shape, sums, add, "{" registers "}", b, SIGNS AS_IT_LIES)

// Swizzled rows of 128 bytes, 1024 bytes from one set of eight to the next.
// A constant `offset` costs one addition, between two products.
FUNCTION ulong Descriptor(uint address, int offset) {
  return as_ulong(UVEC2((address >> 4) + (0x10000 + offset / 16), 0x40000040));
}

FUNCTION void Wgmma(Sum* d, ulong a, ulong b, bool add) {
  asm volatile(WITH_NAMES(FROM_LOCAL)
               : SUM_OPERANDS(d)
               : "r"((int)add), "l"(b), "l"(a));
}

FUNCTION void WgmmaRegisters(Sum* d, uvec4 a, ulong b, bool add) {
  asm volatile(WITH_NAMES(FROM_REGISTERS)
               : SUM_OPERANDS(d)
               : "r"((int)add), "l"(b), "r"(a.x), "r"(a.y), "r"(a.z), "r"(a.w));
}

// Keeps the arithmetic that makes `a` ahead of the fence.
FUNCTION uvec4 Settled(uvec4 a) {
  uint x = a.x, y = a.y, z = a.z, w = a.w;
  asm volatile("" : "+r"(x), "+r"(y), "+r"(z), "+r"(w));
  return UVEC4(x, y, z, w);
}

// The same for `count` sums.
FUNCTION void SettleSums(Sum* sums, int count) {
  UNROLL for (int i = 0; i < count; ++i) asm volatile("" : SUM_OPERAND(sums[i]) : : "memory");
}

FUNCTION void PublishCopies(void) { FenceAsyncProxy(); }

#define WGMMA_FENCE() \
  asm volatile(HOPPER "wgmma.fence.sync.aligned;\n" : : : "memory")
#define WGMMA_COMMIT() \
  asm volatile(HOPPER "wgmma.commit_group.sync.aligned;\n" : : : "memory")

// Waits for all of this warp's products. Then `count` sums may be read.
FUNCTION void AwaitSums(Sum* sums, int count) {
  asm volatile(HOPPER "wgmma.wait_group.sync.aligned 0;\n" : : : "memory");
  SettleSums(sums, count);
}
