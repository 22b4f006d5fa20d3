// Exact float32 from float16 products, which run at twice the rate of TF32.
//
// An operand is divided by a power of two (scale.h), and split into a high and a
// low float16 part. Then x w = x_high w_high + x_high w_low + x_low w_high, to
// 2^-21. Each filter has one scale. Each row of the input has one for each step,
// so it depends on nothing outside that row's window. A value far below the
// largest that shares its scale loses bits: recompute.h deals with that.
//
// `weights` holds, in this order:
//
//   the parts  as in tile.h. A row has the high parts of a step's 32 terms, then
//              their low parts. Each word has terms k and k + 4 of a set of
//              eight, since ldmatrix gives a lane those terms of the input.
//   EXACT_AT   [group][term][COLUMNS_PADDED], as float32.
//   SCALES_AT  [group][COLUMNS_PADDED]
//
// A warp has one block. In a vec2, .x is for a lane's upper row, and .y for its
// lower one.

// A lane's share of one step of the input.
STRUCT(Terms) {
  vec4 x[4];  // .xz are of the upper row, and .yw of the lower.
  vec2 peak;  // The largest magnitude in the whole row.
};

// Over the four lanes that share a row.
FUNCTION float RowMaximum(float value) {
  value = max(value, FromLane(value, 1));
  return max(value, FromLane(value, 2));
}

FUNCTION Terms LoadTerms(Rows rows) {
  Terms terms;
  vec4 peak = SPLAT4(0.0f);
  UNROLL for (int k = 0; k < 4; ++k) {
    terms.x[k] = AS_VEC4(LoadRows(rows, 0, k));
    peak = k == 0 ? fabs(terms.x[k]) : max(peak, fabs(terms.x[k]));
  }
  terms.peak =
      VEC2(RowMaximum(max(peak.x, peak.z)), RowMaximum(max(peak.y, peak.w)));
  return terms;
}

// Starts the products of one step, from sums of zero. Returns the rows' scales.
FUNCTION vec2 StartScaledProducts(Sum* sums, Terms terms, uint columns) {
  vec2 scale =
      VEC2(ScaleOf(FLOAT_BITS(terms.peak.x)), ScaleOf(FLOAT_BITS(terms.peak.y)));
  vec2 reciprocal = VEC2(ReciprocalOfScale(scale.x), ReciprocalOfScale(scale.y));
  uvec2 high[4];
  uvec2 low[4];
  UNROLL for (int k = 0; k < 4; ++k) {
    vec4 x = terms.x[k].xzyw * reciprocal.xxyy;
    high[k] = HalvesOf(x);
    low[k] = HalvesOf(x - (vec4)(FloatsOf(high[k].x), FloatsOf(high[k].y)));
  }
  uvec4 highs[2];
  uvec4 lows[2];
  UNROLL for (int k = 0; k < 2; ++k) {
    highs[k] = Settled((uvec4)(high[2 * k], high[2 * k + 1]));
    lows[k] = Settled((uvec4)(low[2 * k], low[2 * k + 1]));
  }
  columns = OwnColumns(columns);
  WGMMA_FENCE();
  // The small products come first, while the sums that truncate them are small.
  UNROLL for (int k = 0; k < 2; ++k) {
    WgmmaRegisters(sums, lows[k], Descriptor(columns, k * 32), k > 0);
    WgmmaRegisters(sums, highs[k], Descriptor(columns, 64 + k * 32), true);
  }
  UNROLL for (int k = 0; k < 2; ++k) {
    WgmmaRegisters(sums, highs[k], Descriptor(columns, k * 32), true);
  }
  WGMMA_COMMIT();
  return scale;
}

// Tensor cores truncate as they add, so each step's sums move to ordinary totals.
// These are still divided by the filters' scales.
FUNCTION void FoldScaled(Sum* sums, vec2 scale, float* totals) {
  UNROLL for (int i = 0; i < SUMS; ++i) {
    totals[i] += sums[i] * (i % 4 < 2 ? scale.x : scale.y);
  }
}
