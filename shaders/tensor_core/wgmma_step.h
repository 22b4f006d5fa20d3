// A step's products with wgmma. The weights are its second operand.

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
  AwaitSums(sums, SUMS);
}
