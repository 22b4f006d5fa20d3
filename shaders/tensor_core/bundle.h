// A step's products for small groups, with WEIGHT_ROWS channels in and as many
// out. The groups that fill a step make a bundle, which the loader takes for one
// group of TILE_N channels. A row has their chunks side by side, in the input and
// in the weights alike. Each meets only its own: no group sees another's NaN.

#define ALIGNMENT 16
#define LANE_QUAD (LANE % 2 * 2 + LANE % 4 / 2)
#define GROUP_CHUNKS (WEIGHT_ROWS * ELEMENT_BYTES / 16)
#define COLUMN_SETS (WEIGHT_ROWS / 8)

FUNCTION void PublishCopies(void) {}
FUNCTION void AwaitProducts(Sum* sums, bool all) {}

#if GROUP_CHUNKS == 1
// As Mma, over one chunk.
FUNCTION void MmaChunk(Sum* d, uvec2 a, uint b) {
  asm("mma.sync.aligned.m16n8k8.row.col.f32.f16.f16.f32"
      " {%0,%1,%2,%3}, {%4,%5}, {%6}, {%0,%1,%2,%3};"
      : SUM_OPERANDS_4(d, 0)
      : "r"(a.x), "r"(a.y), "r"(b));
}
#endif

// Multiplies a block's chunks `chunk` and the next by one set of 8 columns. `d`
// has the set's sums in the bundle's first group.
FUNCTION void MultiplyChunks(Sum* d, int chunk, uvec4 x, uvec2 high, uvec2 low) {
  d += chunk / GROUP_CHUNKS * WEIGHT_ROWS / 2;
#if GROUP_CHUNKS == 1
  MmaChunk(d, x.xy, high.x);
  MmaChunk(d + 4, x.zw, high.y);
#else
#if PARTS == 2
  Parts parts = PartsOf(x);
  Mma(d, parts.low, high);
  Mma(d, parts.finite, low);
#endif
  Mma(d, x, high);
#endif
}

FUNCTION void StartProducts(Sum* sums, Rows rows, uint columns, bool add) {
  if (!add) {
    UNROLL for (int i = 0; i < SUMS; ++i) sums[i] = 0;
  }
  UNROLL for (int first = 0; first < 8; first += 4) {
    uvec4 w[PARTS * COLUMN_SETS];
    UNROLL for (int i = 0; i < PARTS * COLUMN_SETS; ++i) {
      w[i] = LoadMatrices(columns + i * 8 * 128 +
                          Swizzled(LANE % 8, first + LANE / 8));
    }
    UNROLL for (int i = 0; i < 2 * BLOCKS; ++i) {
      uvec4 x = LoadRows(rows, i / 2, first / 2 + i % 2);
      if (TYPE == FLOAT32 && PARTS == 1) x = RoundedToTf32(x);
      UNROLL for (int set = 0; set < COLUMN_SETS; ++set) {
        uvec4 high = w[set];
        uvec4 low = w[(PARTS - 1) * COLUMN_SETS + set];
        MultiplyChunks(sums + i / 2 * BLOCK_SUMS + set * 4, first + i % 2 * 2, x,
                       i % 2 == 0 ? high.xy : high.zw,
                       i % 2 == 0 ? low.xy : low.zw);
      }
    }
  }
}

// Columns cannot be shuffled across groups, so pairs of lanes trade sums: the
// even lane gets a quad of the first 8 columns, the odd one of the next 8.
FUNCTION Sum4 QuadAt(Sum* d) {
  bool odd = LANE % 2 != 0;
  Sum a = FromLane(odd ? d[0] : d[4], 1);
  Sum b = FromLane(odd ? d[1] : d[5], 1);
  return odd ? VEC4(a, b, d[4], d[5]) : VEC4(d[0], d[1], a, b);
}
