// Euclidean norms of values whose squares may not fit a float. A norm is not
// finite if one of its values is not.
//
//   group_norms  [GROUP_SIZE], local.

// Dividing by a scale within these bounds is safe on every device.
#define SCALE_OF(peak) clamp(peak, 1e-30f, 1e30f)

// Extends two norms: of all values, and of a part of them.
STRUCT(Tally) {
  vec2 squares;  // Over scale squared.
  float scale;
  float reciprocal;
};

// `peak` is the largest magnitude that will be counted.
FUNCTION Tally StartTally(vec2 so_far, float peak) {
  Tally tally;
  tally.scale = SCALE_OF(max(so_far.x, peak));
  tally.reciprocal = 1.0f / tally.scale;
  vec2 scaled = so_far * tally.reciprocal;
  tally.squares = scaled * scaled;
  return tally;
}

FUNCTION Tally Count(Tally tally, float value, bool in_part) {
  float scaled = value * tally.reciprocal;
  tally.squares.x += scaled * scaled;
  if (in_part) tally.squares.y += scaled * scaled;
  return tally;
}

FUNCTION vec2 EndTally(Tally tally) {
  return sqrt(tally.squares) * tally.scale;
}

// Lane by lane, the norm of eight values.
FUNCTION vec4 Combine(ARRAY_REF(vec4, parts, 8)) {
  vec4 peak = SPLAT4(0.0f);
  UNROLL for (int i = 0; i < 8; ++i) peak = max(peak, ABS(parts[i]));
  vec4 scale = SCALE_OF(peak);
  vec4 reciprocal = 1.0f / scale;
  vec4 squares = SPLAT4(0.0f);
  UNROLL for (int i = 0; i < 8; ++i) {
    vec4 scaled = parts[i] * reciprocal;
    squares += scaled * scaled;
  }
  return sqrt(squares) * scale;
}

// Lane by lane, the norm over the group's first `items` work items. Every work
// item must call it, with the same count.
FUNCTION vec4 CombineGroup(CONTEXT, vec4 own, int items) {
  group_norms[LOCAL_ID] = own;
  BARRIER();
  NO_UNROLL for (int left = items; left > 1; left = (left + 7) >> 3) {
    int next = (left + 7) >> 3;
    if (LOCAL_ID < next) {
      vec4 parts[8];
      UNROLL for (int i = 0; i < 8; ++i) {
        int at = LOCAL_ID + i * next;
        parts[i] = SPLAT4(0.0f);
        if (at < left) parts[i] = group_norms[at];
      }
      group_norms[LOCAL_ID] = Combine(parts);
    }
    BARRIER();
  }
  return group_norms[0];
}
