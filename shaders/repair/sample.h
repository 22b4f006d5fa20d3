// The judge's test of the first bound, by one work group for each sample. It
// flags the tiles where a value is not finite, and all those of a sample whose
// rounding error might break the bound. See repair.h for the rule.
//
//   gains    [input channel], for CHANNEL_RECORDS records each, if WEIGH.
//   spoiled  local: nonzero if any record is not finite.

FUNCTION bool BothFinite(vec2 pair) {
  return IsFinite(pair.x) && IsFinite(pair.y);
}

FUNCTION vec2 NormsAt(CONTEXT, int tile, int record) {
  return AS_VEC2(LOAD_64(ledger, 2 * RECORD_AT(tile, record)));
}

// A work item's share of the sample's norms: of all inputs, inner ones, all
// outputs and kept ones.
FUNCTION vec4 GatherNorms(CONTEXT, int sample_index) {
  int count = TILES * RECORDS;
  // The last part carries the sums, so that seven loads are in flight.
  vec4 parts[8];
  parts[7] = SPLAT4(0.0f);
  bool finite = true;
  NO_UNROLL for (int next = LOCAL_ID; next < count; next += 7 * GROUP_SIZE) {
    UNROLL for (int i = 0; i < 7; ++i) {
      int at = min(next + i * GROUP_SIZE, count - 1);
      int record = at - Divide(at, BY_RECORDS) * RECORDS;
      vec2 pair = NormsAt(PASS, sample_index * TILES, at);
      float gain = 1.0f;
#if WEIGH
      gain = AS_FLOAT(
          gains[Divide(min(record, IN_RECORDS - 1), BY_CHANNEL_RECORDS)]);
#endif
      finite = finite && BothFinite(pair);
      parts[i] = record < IN_RECORDS
                     ? VEC4(pair.x * gain, pair.y * gain, 0.0f, 0.0f)
                     : VEC4(0.0f, 0.0f, pair.x, pair.y);
      if (next + i * GROUP_SIZE >= count || !BothFinite(pair)) {
        parts[i] = SPLAT4(0.0f);
      }
    }
    parts[7] = Combine(parts);
  }
  if (!finite) spoiled[0] = 1.0f;
  return parts[7];
}

FUNCTION bool Accurate(CONTEXT, vec4 norms) {
  vec4 scaled = norms / SCALE_OF(max(norms.x, norms.z));
  vec4 squares = scaled * scaled;
  float noise = squares.x - INNER_CREDIT * squares.y + squares.z;
  return BothFinite(norms.xy) && BothFinite(norms.zw) &&
         noise * NOISE_WEIGHT <= squares.w;
}

// `norms` are the whole sample's.
FUNCTION void FlagTiles(CONTEXT, int sample_index, vec4 norms) {
  bool accurate = Accurate(PASS, norms);
  bool search = spoiled[0] != 0.0f;
  NO_UNROLL for (int own = LOCAL_ID; own < TILES; own += GROUP_SIZE) {
    int tile = sample_index * TILES + own;
    bool flagged = !accurate || (search && TILES == 1);
    for (int i = 0; search && !flagged && i < RECORDS; ++i) {
      flagged = !BothFinite(NormsAt(PASS, tile, i));
    }
    ledger[TILE_FLAGS_AT + tile] = flagged ? 1u : 0u;
    if (flagged) ledger[JUDGE_ALARM] = 1u;
  }
}
