// The two products of attention.kernel, with wgmma. The functions are as those of
// attention_mma.h. WARP_N is STEP_KEYS, COLUMNS is a multiple of 64, and KEEPS_QUERIES is 0.

#define WARPS_TOGETHER 4
#define K_PITCH IN_PANELS
#define V_PITCH IN_PANELS
#define K_ROW_BYTES ((PADDED_DEPTH + 63) / 64 * 128)
#define V_ROW_BYTES (2 * COLUMNS)

FUNCTION void MultiplyKeys(float* scores, uvec4* kept, uint queries_at, uint keys_at,
                           int count) {
  UNROLL for (int i = 0; i < STEP_KEYS / 2; ++i) scores[i] = 0.0f;
  SettleSums(scores, STEP_KEYS / 2);
  if (GROUP_SIZE > 128) queries_at += UniformWarp() / 4 * 64 * 128;
  WGMMA_FENCE();
  UNROLL for (int d = 0; d < PADDED_DEPTH / 16; ++d) {
    Wgmma(scores, Descriptor(queries_at, OffsetOf(IN_PANELS, GROUP_SIZE / 2, 0, d * 16)),
          Descriptor(keys_at, OffsetOf(IN_PANELS, STEP_KEYS, 0, d * 16)), true);
  }
  WGMMA_COMMIT();
  AwaitSums(scores, STEP_KEYS / 2);
}

// Adds the product with 16 rows of a panel, which are its terms.
FUNCTION void WgmmaPanel(float* d, uvec4 a, ulong b) {
  asm volatile(WGMMA_TEXT("n64", NAMES_32, "1", "{%33,%34,%35,%36}", "%32", SIGNS ", 1")
               : SUM_OPERANDS_32(d, 0)
               : "l"(b), "r"(a.x), "r"(a.y), "r"(a.z), "r"(a.w));
}

// A generic kernel takes all keys, since the assembler would run each wgmma behind a
// branch by itself.
FUNCTION void AddValues(float* sums, uvec4* weights, uint values_at, int count) {
  UNROLL for (int j = 0; j < STEP_KEYS / 16; ++j) weights[j] = Settled(weights[j]);
  SettleSums(sums, COLUMNS / 2);
  WGMMA_FENCE();
  UNROLL for (int j = 0; j < STEP_KEYS / 16; ++j) {
    if (SPECIAL && j * 16 >= count) continue;
    UNROLL for (int c = 0; c < COLUMNS; c += 64) {
      WgmmaPanel(sums + c / 2, weights[j],
                 Descriptor(values_at, OffsetOf(IN_PANELS, STEP_KEYS, j * 16, c)));
    }
  }
  WGMMA_COMMIT();
  AwaitSums(sums, COLUMNS / 2);
}
