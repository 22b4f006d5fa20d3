// The two products of attention.kernel, with mma. Each row in local memory has 16 bytes
// of padding, against bank conflicts.

#define ALIGNMENT 16
#define WARPS_TOGETHER 1
#define K_PITCH (2 * PADDED_DEPTH + 16)
#define V_PITCH (2 * COLUMNS + 16)
#define K_ROW_BYTES K_PITCH
#define V_ROW_BYTES V_PITCH

FUNCTION void PublishCopies(void) {}

// A warp's queries, for the terms from 16 d on.
FUNCTION uvec4 LoadQueries(uint queries_at, int d) {
  return LoadMatrices(queries_at + (WARP * 16 + LANE % 16) * K_PITCH + LANE / 16 * 16 + d * 32);
}

// The scores of at least `count` keys. `kept` has the queries, with KEEPS_QUERIES.
FUNCTION void MultiplyKeys(float* scores, uvec4* kept, uint queries_at, uint keys_at,
                           int count) {
  UNROLL for (int i = 0; i < STEP_KEYS / 2; ++i) scores[i] = 0.0f;
  keys_at += (LANE % 8 + LANE / 16 * 8) * K_PITCH + LANE / 8 % 2 * 16;
  UNROLL for (int d = 0; d < PADDED_DEPTH / 16; ++d) {
    uvec4 a = KEEPS_QUERIES ? kept[d] : LoadQueries(queries_at, d);
    UNROLL for (int j = 0; j < STEP_KEYS / 16; ++j) {
      if (j * 16 < count) {
        uvec4 b = LoadMatrices(keys_at + j * 16 * K_PITCH + d * 32);
        Mma(scores + j * 8, a, b.xy);
        Mma(scores + j * 8 + 4, a, b.zw);
      }
    }
  }
}

// Adds the values of at least `count` keys. Each of `weights` is for 16 of them.
FUNCTION void AddValues(float* sums, uvec4* weights, uint values_at, int count) {
  values_at += LANE % 16 * V_PITCH + LANE / 16 * 16;
  UNROLL for (int j = 0; j < STEP_KEYS / 16; ++j) {
    if (j * 16 < count) {
      UNROLL for (int c = 0; c < COLUMNS / 16; ++c) {
        uvec4 b = LoadTransposed(values_at + j * 16 * V_PITCH + c * 32);
        Mma(sums + c * 8, weights[j], b.xy);
        Mma(sums + c * 8 + 4, weights[j], b.zw);
      }
    }
  }
}
