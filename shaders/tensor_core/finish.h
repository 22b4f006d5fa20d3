// From a tile's sums to the output.
//
//   partials  [tile][split][quad][work item], when the reduction is split. The
//             last group of a tile to arrive adds them, in a fixed order.

#define QUADS (SUMS / 4)
// Splits add up one quad more for recompute.h.
#define PARTIAL_QUADS (QUADS + SCALED)
#define COMBINE_BARRIER 1

FUNCTION void PrefetchBias(CONTEXT, Tile tile) {
  if (LOCAL_ID < TILE_N / 8 && tile.column + LOCAL_ID * 8 < OUT_CHANNELS) {
    Prefetch(weights + BIAS_AT + tile.group * OUT_QUADS + tile.column / 4 +
             LOCAL_ID * 2);
#if SCALED
    Prefetch(weights + SCALES_AT + (tile.group * COLUMNS_PADDED + tile.column) / 4 +
             LOCAL_ID * 2);
#endif
  }
}

// Returns whether this group is the last of its tile, and so has all the sums.
FUNCTION bool Combine(CONTEXT, Tile tile, Sum4* quads, local uint* arrivals) {
  global uvec4* first =
      partials + tile.index * SPLITS * PARTIAL_QUADS * MULTIPLIERS + LOCAL_ID;
  UNROLL for (int i = 0; i < PARTIAL_QUADS; ++i) {
    first[(tile.split * PARTIAL_QUADS + i) * MULTIPLIERS] = SUM_BITS(quads[i]);
  }
  NAMED_BARRIER(COMBINE_BARRIER, MULTIPLIERS);
  if (LOCAL_ID == 0) *arrivals = Arrive(counters + tile.index, SPLITS);
  NAMED_BARRIER(COMBINE_BARRIER, MULTIPLIERS);
  if (*arrivals != SPLITS - 1) return false;
  PrefetchBias(PASS, tile);  // Arrive has emptied the L1 cache.

  // Two sums add up the same in either order, so the group can keep its own. That
  // takes registers, which would leave room for fewer groups of gemm.kernel.
  bool keeps_own = PERSISTENT && SPLITS == 2;
  int begin = keeps_own ? 1 - tile.split : 0;
  int end = keeps_own ? begin + 1 : SPLITS;
  if (!keeps_own) {
    UNROLL for (int i = 0; i < PARTIAL_QUADS; ++i) quads[i] = ZERO_SUM;
  }
  // Loads go out in batches, since each batch costs a round trip.
#define BATCH (PARTIAL_QUADS >= 16 ? 1 : 16 / PARTIAL_QUADS)
  NO_UNROLL for (int split = begin; split < end; split += BATCH) {
    UNROLL for (int i = 0; i < PARTIAL_QUADS; i += 16) {
      uvec4 loaded[16];
      UNROLL for (int j = 0; j < 16; ++j) {
        loaded[j] = 0;
        if (i + j < BATCH * PARTIAL_QUADS &&
            split + (i + j) / PARTIAL_QUADS < end) {
          loaded[j] =
              LoadCoherent(first + (split * PARTIAL_QUADS + i + j) * MULTIPLIERS);
        }
      }
      UNROLL for (int j = 0; j < 16; ++j) {
        if (i + j < BATCH * PARTIAL_QUADS) {
          quads[(i + j) % PARTIAL_QUADS] += AS_SUM(loaded[j]);
        }
      }
    }
  }
  return true;
}

// Takes a run of quads at a position. Both that and its first quad are in range.
FUNCTION void AddResidual(CONTEXT, Tile tile, int position, int quad, vec4* run) {
#if RESIDUAL && WIDE_STORES && RUN > 1
  global const void* from = residual + Over(RESIDUAL_AT, 4) +
                            position * Over(RESIDUAL_CELL_STRIDE, 4) +
                            tile.group * OUT_QUADS + quad;
#endif
#if RESIDUAL && WIDE_STORES && TYPE >= INT8
  uvec4 all = RUN == 4 ? *(global const uvec4*)from : (*(global const uvec2*)from).xyxy;
  uint words[4] = {all.x, all.y, all.z, all.w};
  UNROLL for (int i = 0; i < RUN; ++i) {
    run[i] = IntegerSum(PASS, run[i], UnpackBytes(words[i], TYPE, 0.0f));
  }
#elif RESIDUAL && WIDE_STORES && RUN == 2
  uvec4 words = *(global const uvec4*)from;
  run[0] += (vec4)(UnpackHalves(words.x), UnpackHalves(words.y));
  run[1] += (vec4)(UnpackHalves(words.z), UnpackHalves(words.w));
#elif RESIDUAL
  UNROLL for (int i = 0; i < RUN; ++i) {
    int own = min(quad + i, OUT_QUADS - 1);
    run[i] = PlusResiduals(PASS, QuadIndex(PASS, position, tile.group, own),
                           OUT_CHANNELS - own * 4, run[i]);
  }
#endif
}

// Stores those quads of a run that are in range.
FUNCTION void StoreRun(CONTEXT, Tile tile, int position, int quad, vec4* run) {
  bool inside = position < POSITIONS && quad < OUT_QUADS;
#if WIDE_STORES
  global void* to = dst + Over(OUT_AT, 4) + position * Over(OUT_CELL_STRIDE, 4) +
                    tile.group * OUT_QUADS + quad;
#if TYPE == FLOAT32
  Store128If(inside, to, VEC4_BITS(run[0]));
#elif TYPE == FLOAT16 && RUN == 2
  Store128If(inside, to, (uvec4)(HalvesOf(run[0]), HalvesOf(run[1])));
#elif TYPE == FLOAT16
  Store64If(inside, to, HalvesOf(run[0]));
#elif RUN == 4
  Store128If(inside, to, UVEC4(PackBytes(PASS, run[0]), PackBytes(PASS, run[1]),
                               PackBytes(PASS, run[2]), PackBytes(PASS, run[3])));
#else
  Store64If(inside, to, UVEC2(PackBytes(PASS, run[0]), PackBytes(PASS, run[1])));
#endif
#else
  UNROLL for (int i = 0; i < RUN; ++i) {
    if (inside && quad + i < OUT_QUADS) {
      StoreChannels(PASS, QuadIndex(PASS, position, tile.group, quad + i),
                    OUT_CHANNELS - (quad + i) * 4, run[i]);
    }
  }
#endif
}

// `quads` is [block][upper or lower row][quad].
FUNCTION void ToQuads(Sum* totals, Sum4* quads) {
  UNROLL for (int i = 0; i < QUADS; ++i) {
    int row = i / (WARP_N / 16);
    quads[i] = QuadAt(totals + row / 2 * BLOCK_SUMS + i % (WARP_N / 16) * 8 +
                      row % 2 * 2);
  }
}

// Leaves a residual that comes before the activation added to `quads`.
FUNCTION void StoreTile(CONTEXT, Tile tile, Sum4* quads) {
#define FOR_EACH_RUN(q, row)                             \
  UNROLL for (int q = 0; q < WARP_N / 16; q += RUN)      \
    UNROLL for (int row = 0; row < 2 * BLOCKS; ++row)
#define RUN_QUAD ((tile.column + OWN_COLUMN) / 4 + q * 4 + LANE_QUAD)
#define RUN_POSITION \
  (tile.position + row / 2 * BLOCK_ROWS + OWN_ROW + row % 2 * 8 + LANE / 4)
#define RUN_AT (row * (WARP_N / 16) + q)
#define QUAD_OF_RUN(i) (tile.group * OUT_QUADS + min(RUN_QUAD + i, OUT_QUADS - 1))
#define ADD_RESIDUAL(to)                                    \
  AddResidual(PASS, tile, min(RUN_POSITION, POSITIONS - 1), \
              RUN_QUAD < OUT_QUADS ? RUN_QUAD : 0, to + RUN_AT)
  // With no branch or store between them, the loads of the residual and of the
  // bias are in flight together.
  vec4 outputs[QUADS];
  FOR_EACH_RUN(q, row) {
#if SCALES
    UNROLL for (int i = 0; i < RUN; ++i) quads[RUN_AT + i] *= ScaleAt(PASS, QUAD_OF_RUN(i));
#endif
#if RESIDUAL == BEFORE_ACTIVATION
    ADD_RESIDUAL(quads);
#endif
    UNROLL for (int i = 0; i < RUN; ++i) {
      outputs[RUN_AT + i] = Transform(PASS, QUAD_OF_RUN(i), quads[RUN_AT + i]);
    }
#if RESIDUAL == AFTER_ACTIVATION
    ADD_RESIDUAL(outputs);
#endif
  }
  FOR_EACH_RUN(q, row) {
    StoreRun(PASS, tile, RUN_POSITION, RUN_QUAD, outputs + RUN_AT);
  }
}

// For all work items that multiply. `spare` is a word that they may overwrite.
FUNCTION void FinishTile(CONTEXT, Tile tile, Sum* totals, local uint* spare) {
  Sum4 quads[PARTIAL_QUADS];
  ToQuads(totals, quads);
  if (SPLITS > 1 && !Combine(PASS, tile, quads, spare)) return;
  StoreTile(PASS, tile, quads);
}
