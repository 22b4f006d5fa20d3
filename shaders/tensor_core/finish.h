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

// Whether the compiler knows that every tile has all channels of run `q / RUN`.
#define IS_WHOLE(q)                        \
  (SPECIAL && (OUT_CHANNELS % TILE_N == 0 || \
               TILE_N - WARP_N + ((q) + RUN) * 16 <= OUT_CHANNELS % TILE_N))

// A work item has runs of RUN quads, at a few positions. A run starts `further` quads
// after the work item's `first`. The two are kept apart, so that all addresses at a
// position differ by constants.
STRUCT(Run) {
  int position;
  int first;
  int further;
  bool has_channels;
};

// Run number `q / RUN` of a row, which counts a block's upper and lower ones.
FUNCTION Run RunAt(CONTEXT, Tile tile, int row, int q) {
  Run run;
  run.position = tile.position + row / 2 * BLOCK_ROWS + OWN_ROW + row % 2 * 8 + LANE / 4;
  run.first = Over(tile.column + OWN_COLUMN, 4) + LANE_QUAD;
  run.further = q * 4;
  run.has_channels = IS_WHOLE(q) || run.first + run.further < OUT_QUADS;
  return run;
}

// The bits of a run's residual, if it has WIDE_STORES. A run that lies outside the
// output gets those of another.
FUNCTION uvec4 LoadResidual(CONTEXT, Tile tile, Run run) {
#if RESIDUAL && WIDE_STORES
  global const void* from =
      residual + (Over(RESIDUAL_AT, 4) +
                  min(run.position, POSITIONS - 1) * Over(RESIDUAL_CELL_STRIDE, 4) +
                  tile.group * OUT_QUADS + run.first) +
      (run.has_channels ? run.further : -run.first);
  return RUN * ELEMENT_BYTES == 4 ? Load128Now(from) : Load64Now(from).xyxy;
#else
  return 0;
#endif
}

// `bits` are from LoadResidual.
FUNCTION void AddResidual(CONTEXT, Tile tile, Run run, uvec4 bits, vec4* y) {
  uint words[4] = {bits.x, bits.y, bits.z, bits.w};
  UNROLL for (int i = 0; i < RUN; ++i) {
#if !WIDE_STORES
    int quad = min(run.first + run.further + i, OUT_QUADS - 1);
    int index = QuadIndex(PASS, min(run.position, POSITIONS - 1), tile.group, quad);
    y[i] = PlusResiduals(PASS, index, OUT_CHANNELS - quad * 4, y[i]);
#elif TYPE == FLOAT32
    y[i] += AS_VEC4(bits);
#elif TYPE == FLOAT16
    y[i] += (vec4)(FloatsOf(words[2 * i]), FloatsOf(words[2 * i + 1]));
#elif RESIDUAL
    y[i] = IntegerSum(PASS, y[i], UnpackBytes(words[i], TYPE, 0.0f));
#endif
  }
}

// Rounding keeps the order of numbers, so a clamp may as well follow it. It then takes
// two outputs at a time.
#define CLAMPS_HALVES                                                    \
  (WIDE_STORES && TYPE == FLOAT16 && ACTIVATION == ACTIVATION_CLAMP && \
   RESIDUAL != AFTER_ACTIVATION)

FUNCTION uvec2 OutputHalves(CONTEXT, vec4 y) {
  uvec2 words = HalvesOf(y);
  if (!CLAMPS_HALVES) return words;
  uvec2 bounds = HalvesOf(VEC4(ALPHA, ALPHA, BETA, BETA));
  return UVEC2(ClampHalves(words.x, bounds), ClampHalves(words.y, bounds));
}

// Stores those quads of a run that are in range.
FUNCTION void StoreRun(CONTEXT, Tile tile, Run run, vec4* y) {
  bool inside = run.position < POSITIONS && run.has_channels;
#if WIDE_STORES
  global void* to = dst + (Over(OUT_AT, 4) + run.position * Over(OUT_CELL_STRIDE, 4) +
                           tile.group * OUT_QUADS + run.first) +
                    run.further;
#if TYPE == FLOAT32
  Store128If(inside, to, VEC4_BITS(y[0]));
#elif TYPE == FLOAT16 && RUN == 2
  Store128If(inside, to, (uvec4)(OutputHalves(PASS, y[0]), OutputHalves(PASS, y[1])));
#elif TYPE == FLOAT16
  Store64If(inside, to, OutputHalves(PASS, y[0]));
#elif RUN == 4
  Store128If(inside, to, UVEC4(PackBytes(PASS, y[0]), PackBytes(PASS, y[1]),
                               PackBytes(PASS, y[2]), PackBytes(PASS, y[3])));
#else
  Store64If(inside, to, UVEC2(PackBytes(PASS, y[0]), PackBytes(PASS, y[1])));
#endif
#else
  UNROLL for (int i = 0; i < RUN; ++i) {
    int quad = run.first + run.further + i;
    if (inside && quad < OUT_QUADS) {
      StoreChannels(PASS, QuadIndex(PASS, run.position, tile.group, quad),
                    OUT_CHANNELS - quad * 4, y[i]);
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
#define RUN_AT (row * (WARP_N / 16) + q)
  // With no branch or store between them, these loads are in flight together.
  uvec4 residuals[QUADS];
  FOR_EACH_RUN(q, row) residuals[RUN_AT] = LoadResidual(PASS, tile, RunAt(PASS, tile, row, q));
  if (RESIDUAL && QUADS > 4) SyncWarp();  // The assembler moves no load past this.
  FOR_EACH_RUN(q, row) {
    Run run = RunAt(PASS, tile, row, q);
    int own[RUN];
    UNROLL for (int i = 0; i < RUN; ++i) {
      own[i] = run.first + run.further + i;
      own[i] = tile.group * OUT_QUADS + (IS_WHOLE(q) ? own[i] : min(own[i], OUT_QUADS - 1));
#if SCALES
      quads[RUN_AT + i] *= ScaleAt(PASS, own[i]);
#endif
    }
#if RESIDUAL == BEFORE_ACTIVATION
    AddResidual(PASS, tile, run, residuals[RUN_AT], quads + RUN_AT);
#endif
    vec4 y[RUN];
    UNROLL for (int i = 0; i < RUN; ++i) {
#if CLAMPS_HALVES
      y[i] = quads[RUN_AT + i] + AS_VEC4(weights[BIAS_AT + own[i]]);
#else
      y[i] = Transform(PASS, own[i], quads[RUN_AT + i]);
#endif
    }
#if RESIDUAL == AFTER_ACTIVATION
    AddResidual(PASS, tile, run, residuals[RUN_AT], y);
#endif
    StoreRun(PASS, tile, run, y);
  }
}

// For all work items that multiply. `spare` is a word that they may overwrite.
FUNCTION void FinishTile(CONTEXT, Tile tile, Sum* totals, local uint* spare) {
  Sum4 quads[PARTIAL_QUADS];
  ToQuads(totals, quads);
  if (SPLITS > 1 && !Combine(PASS, tile, quads, spare)) return;
  StoreTile(PASS, tile, quads);
}
