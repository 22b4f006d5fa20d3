// A step's products with mma.sync: compute capability 8.0 and later.

#define ALIGNMENT 16

FUNCTION void PublishCopies(void) {}
FUNCTION void AwaitProducts(Sum* sums, bool all) {}

// 16 columns of a part of the weights: .xy are the first 8, .zw the others.
FUNCTION uvec4 LoadColumns(uint columns, int part, int column, int k) {
  return LoadMatrices(
      columns + (part * TILE_N + column) * 128 +
      Swizzled(OWN_COLUMN + LANE % 8 + LANE / 16 * 8, 2 * k + LANE / 8 % 2));
}

FUNCTION void Mma16(Sum* d, uvec4 a, uvec4 b) {
  Mma(d, a, b.xy);
  Mma(d + 4, a, b.zw);
}

FUNCTION void StartProducts(Sum* sums, Rows rows, uint columns, bool add) {
  if (!add) {
    UNROLL for (int i = 0; i < SUMS; ++i) sums[i] = 0;
  }
  UNROLL for (int k = 0; k < 4; ++k) {
    uvec4 x[BLOCKS];
    UNROLL for (int b = 0; b < BLOCKS; ++b) {
      x[b] = LoadRows(rows, b, k);
      if (TYPE == FLOAT32 && PARTS == 1) x[b] = RoundedToTf32(x[b]);
    }
    UNROLL for (int column = 0; column < WARP_N; column += 16) {
      uvec4 high = LoadColumns(columns, 0, column, k);
#if PARTS == 2
      uvec4 low = LoadColumns(columns, 1, column, k);
#endif
      UNROLL for (int b = 0; b < BLOCKS; ++b) {
        Sum* d = sums + b * BLOCK_SUMS + column / 2;
#if PARTS == 2
        Parts parts = PartsOf(x[b]);
        Mma16(d, parts.low, high);
        Mma16(d, parts.finite, low);
#endif
        Mma16(d, x[b], high);
      }
    }
  }
}
