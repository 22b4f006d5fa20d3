// A step's products for small groups: float16, with 8 channels in and out.
// Eight groups make a bundle, which the loader takes for one group of 64
// channels. Chunk j of a row belongs to group j, in the input and in the 8 rows
// of weights alike, and meets only its own: no group sees another's NaN.

#define ALIGNMENT 16
#define LANE_QUAD (LANE % 2 * 2 + LANE % 4 / 2)

FUNCTION void PublishCopies(void) {}
FUNCTION void AwaitProducts(Sum* sums, bool all) {}

// As Mma, over one chunk.
FUNCTION void MmaChunk(Sum* d, uvec2 a, uint b) {
  asm("mma.sync.aligned.m16n8k8.row.col.f32.f16.f16.f32"
      " {%0,%1,%2,%3}, {%4,%5}, {%6}, {%0,%1,%2,%3};"
      : SUM_OPERANDS_4(d, 0)
      : "r"(a.x), "r"(a.y), "r"(b));
}

FUNCTION void StartProducts(Sum* sums, Rows rows, uint columns, bool add) {
  if (!add) {
    UNROLL for (int i = 0; i < SUMS; ++i) sums[i] = 0;
  }
  UNROLL for (int first = 0; first < 8; first += 4) {
    uvec4 w = LoadMatrices(columns + Swizzled(LANE % 8, first + LANE / 8));
    UNROLL for (int b = 0; b < BLOCKS; ++b) {
      Sum* d = sums + b * BLOCK_SUMS + first * 4;
      uvec4 low = LoadRows(rows, b, first / 2);
      uvec4 high = LoadRows(rows, b, first / 2 + 1);
      MmaChunk(d, low.xy, w.x);
      MmaChunk(d + 4, low.zw, w.y);
      MmaChunk(d + 8, high.xy, w.z);
      MmaChunk(d + 12, high.zw, w.w);
    }
  }
}

FUNCTION Sum FromNeighbour(Sum value) {
  asm volatile("shfl.sync.bfly.b32 %0, %0, 1, 31, -1;" : "+f"(value));
  return value;
}

// Columns cannot be shuffled across groups, so pairs of lanes trade sums: the
// even lane gets a quad of the first group, the odd one of the second.
FUNCTION Sum4 QuadAt(Sum* d) {
  bool odd = LANE % 2 != 0;
  Sum a = FromNeighbour(odd ? d[0] : d[4]);
  Sum b = FromNeighbour(odd ? d[1] : d[5]);
  return odd ? VEC4(a, b, d[4], d[5]) : VEC4(d[0], d[1], a, b);
}
