// Finishes a tile of scaled.h, and keeps the accuracy contract where float16's
// range does not suffice. Such rows are recomputed in ordinary float32.
//
// Besides its relative error, a scaled operand errs by up to 2^-25, where the
// largest is 2^14 to 2^15. So a step adds at most 3 * 2^-20 times the row's peak
// times the filter's scale to an output's error. That is far within the second
// bound. For the first, a row's error over up to 256 columns has a norm of at most
//
//   16 * 3 * 2^-20 * (the sum of its steps' peaks) * (the largest scale)
//
// which is under 0.8e-5 of its largest output if that passes the test below. A
// row fails where its outputs are not finite, or are thousands of times smaller
// than its peaks and weights would suggest.
#define LEAST_OUTPUT 6.0f

// Stores four output channels at one position.
FUNCTION void RecomputeQuad(CONTEXT, int position, int group, int quad) {
  Window window = WindowOf(PASS, position);
  int pitch = COLUMNS_PADDED / 4;
  global const uvec4* w = weights + EXACT_AT + group * STEPS * 32 * pitch + quad;
  vec4 total = SPLAT4(0.0f);
  vec4 block = SPLAT4(0.0f);
  NO_UNROLL for (int first = 0; first < 8 * STEPS; first += 4) {
    UNROLL for (int i = 0; i < 4; ++i, w += 4 * pitch) {
      int tap = Divide(first + i, BY_IN_CHUNKS);
      // The chunks that fill up the last step lie past the last channel.
      int channel = tap < FILTER_D * FILTER_H * FILTER_W ? (first + i - tap * IN_CHUNKS) * 4
                                              : IN_CHANNELS;
      vec4 x = LoadQuad(PASS, window, TapOf(PASS, tap), group, channel);
      block = AddProducts(block, x, AS_VEC4(w[0]), AS_VEC4(w[pitch]),
                          AS_VEC4(w[2 * pitch]), AS_VEC4(w[3 * pitch]));
    }
    FOLD(total, block)
  }
  Finish(PASS, 0, position, group, quad, total);
}

// For a whole warp. Bit 4 r of `rows` stands for position `first` + r.
FUNCTION void RecomputeRows(CONTEXT, Tile tile, int first, ulong rows) {
  SyncWarp();  // The first results must be stored before these.
  int begin = (tile.column + OWN_COLUMN) / 4;
  int end = min(begin + WARP_N / 4, OUT_QUADS);
  NO_UNROLL for (int r = 0; r < min(16, POSITIONS - first); ++r) {
    if ((rows >> (4 * r) & 1) == 0) continue;
    NO_UNROLL for (int quad = begin + LANE; quad < end; quad += 32) {
      RecomputeQuad(PASS, first + r, tile.group, quad);
    }
  }
  SyncWarp();
}

FUNCTION float LargestMagnitude(float so_far, vec4 y) {
  return MaxKeepingNan(MaxKeepingNan(so_far, MaxKeepingNan(fabs(y.x), fabs(y.y))),
                       MaxKeepingNan(fabs(y.z), fabs(y.w)));
}

// Whether the row of these four lanes fails. `largest` is over a lane's outputs.
FUNCTION bool RowFails(float largest, float least) {
  largest = RowMaximum(IsFinite(largest) ? largest : INFINITY);
  return !(largest >= least && largest < INFINITY);
}

// As FinishTile. `peaks` are the sums of the rows' peaks.
FUNCTION void FinishScaledTile(CONTEXT, Tile tile, Sum* totals, vec2 peaks,
                               local uint* spare) {
  Sum4 quads[PARTIAL_QUADS];
  ToQuads(totals, quads);
  quads[QUADS] = peaks.xyxy;
  if (SPLITS > 1 && !Combine(PASS, tile, quads, spare)) return;

  int first_quad = (tile.column + OWN_COLUMN) / 4 + LANE_QUAD;
  float largest_scale = 0.0f;
  UNROLL for (int q = 0; q < QUADS / 2; ++q) {
    int quad = min(first_quad + 4 * q, OUT_QUADS - 1);
    vec4 scale =
        AS_VEC4(weights[SCALES_AT + tile.group * (COLUMNS_PADDED / 4) + quad]);
    largest_scale = LargestMagnitude(largest_scale, scale);
    quads[q] *= scale;
    quads[QUADS / 2 + q] *= scale;
  }
  StoreTile(PASS, tile, quads);

  float upper = 0.0f;
  float lower = 0.0f;
  UNROLL for (int q = 0; q < QUADS / 2; ++q) {
    int quad = min(first_quad + 4 * q, OUT_QUADS - 1);
    vec4 bias = AS_VEC4(weights[BIAS_AT + tile.group * OUT_QUADS + quad]);
    if (first_quad + 4 * q < OUT_QUADS) {
      upper = LargestMagnitude(upper, quads[q] + bias);
      lower = LargestMagnitude(lower, quads[QUADS / 2 + q] + bias);
    }
  }
  vec2 least = quads[QUADS].xy * (LEAST_OUTPUT * RowMaximum(largest_scale));
  ulong failed = as_ulong(UVEC2(Ballot(RowFails(upper, least.x)),
                                Ballot(RowFails(lower, least.y))));
  if (failed != 0) RecomputeRows(PASS, tile, tile.position + OWN_ROW, failed);
}
