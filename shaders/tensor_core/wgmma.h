// A step's products with wgmma, on Hopper. Four warps multiply 64 rows together,
// asynchronously. They read the weights from local memory through a descriptor,
// and the input either likewise or from registers.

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

FUNCTION void PublishCopies(void) { FenceAsyncProxy(); }

#define WGMMA_FENCE() \
  asm volatile(HOPPER "wgmma.fence.sync.aligned;\n" : : : "memory")
#define WGMMA_COMMIT() \
  asm volatile(HOPPER "wgmma.commit_group.sync.aligned;\n" : : : "memory")

// This warp's part of the weights at the address `columns`.
FUNCTION uint OwnColumns(uint columns) {
  return columns + (WARP_N < TILE_N ? UniformWarp() / WARPS_M * WARP_N * 128 : 0);
}

#define ROUNDS_ROWS (OPERAND_TYPE == FLOAT32 && PARTS == 1)

// Rows that come from registers hold them until their products have finished, so
// those variants have a LAG of 0.
FUNCTION void StartProducts(Sum* sums, Rows rows, uint columns, bool add) {
  columns = OwnColumns(columns);
#define COLUMNS(part, k) Descriptor(columns, (part) * TILE_N * 128 + (k) * 32)
#if !PERSISTENT
  uint own = rows + (WARPS_M > 4 ? UniformWarp() % WARPS_M / 4 * 64 * 128 : 0);
#define ROWS(b, k) Descriptor(own, (b) * BLOCK_ROWS * 128 + (k) * 32)
#endif

#if PERSISTENT || TYPE == FLOAT32
  uvec4 x[4 * BLOCKS];
  UNROLL for (int i = 0; i < 4 * BLOCKS; ++i) {
    x[i] = LoadRows(rows, i % BLOCKS, i / BLOCKS);
    if (ROUNDS_ROWS) x[i] = Settled(RoundedToTf32(x[i]));
  }
#endif
#if PARTS == 2
  // The small products come first, while the sums that truncate them are small.
  Parts parts[4 * BLOCKS];
  UNROLL for (int i = 0; i < 4 * BLOCKS; ++i) {
    parts[i] = PartsOf(x[i]);
    parts[i].low = Settled(parts[i].low);
    parts[i].finite = Settled(parts[i].finite);
  }
  WGMMA_FENCE();
  UNROLL for (int i = 0; i < 4 * BLOCKS; ++i) {
    Sum* d = sums + i % BLOCKS * BLOCK_SUMS;
    WgmmaRegisters(d, parts[i].low, COLUMNS(0, i / BLOCKS), add || i >= BLOCKS);
    WgmmaRegisters(d, parts[i].finite, COLUMNS(1, i / BLOCKS), true);
  }
  add = true;
#else
  WGMMA_FENCE();
#endif
  UNROLL for (int i = 0; i < 4 * BLOCKS; ++i) {
    Sum* d = sums + i % BLOCKS * BLOCK_SUMS;
#if PERSISTENT || ROUNDS_ROWS
    WgmmaRegisters(d, x[i], COLUMNS(0, i / BLOCKS), add || i >= BLOCKS);
#else
    Wgmma(d, ROWS(i % BLOCKS, i / BLOCKS), COLUMNS(0, i / BLOCKS),
          add || i >= BLOCKS);
#endif
  }
  WGMMA_COMMIT();
}

// Waits for all steps, and then `sums` may be read; or else for all but the
// last LAG.
FUNCTION void AwaitProducts(Sum* sums, bool all) {
  if (!all) {
    asm volatile(HOPPER "wgmma.wait_group.sync.aligned %0;\n"
                 :
                 : "n"(LAG)
                 : "memory");
    return;
  }
  asm volatile(HOPPER "wgmma.wait_group.sync.aligned 0;\n" : : : "memory");
  UNROLL for (int i = 0; i < SUMS; ++i) {
    asm volatile("" : SUM_OPERAND(sums[i]) : : "memory");
  }
}
