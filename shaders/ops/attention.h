// Which part of attention a work group has. Heads lie along three axes, of sizes
// SIZE_0, SIZE_1 and the rest. A head's output is cut into TILES tiles of queries,
// and SLABS slabs of columns. Each tensor X has its first element at X_AT, the
// strides X_0 to X_2 between heads, and X_ROW between rows.

STRUCT(Part) {
  int tile;
  int slab;
  int i0;
  int i1;
  int i2;
};

FUNCTION Part PartOf(CONTEXT) {
  Part p;
  int n = Divide(GROUP_ID, BY_TILES);
  p.tile = GROUP_ID - n * TILES;
  int head = Divide(n, BY_SLABS);
  p.slab = n - head * SLABS;
  n = Divide(head, BY_SIZE_0);
  p.i0 = head - n * SIZE_0;
  p.i2 = Divide(n, BY_SIZE_1);
  p.i1 = n - p.i2 * SIZE_1;
  return p;
}

// The first element of the work group's head.
#define Q_HEAD(p) (Q_AT + p.i0 * Q_0 + p.i1 * Q_1 + p.i2 * Q_2)
#define K_HEAD(p) (K_AT + p.i0 * K_0 + p.i1 * K_1 + p.i2 * K_2)
#define V_HEAD(p) (V_AT + p.i0 * V_0 + p.i1 * V_1 + p.i2 * V_2)
#define DST_HEAD(p) (DST_AT + p.i0 * DST_0 + p.i1 * DST_1 + p.i2 * DST_2)

// The running maximum starts here, so that a step whose keys are all masked with
// minus infinity makes no NaN.
#define LOWEST_FLOAT AS_FLOAT(0xff7fffffu)

// Past the last query or key it repeats that one.
FUNCTION float BiasAt(CONTEXT, Part p, int query, int key) {
#if BIASED
  int index = BIAS_AT + p.i0 * BIAS_0 + p.i1 * BIAS_1 + p.i2 * BIAS_2 +
              min(query, QUERIES - 1) * BIAS_ROW + min(key, KEYS - 1) * BIAS_KEY;
  return Decode(bias[WordOf(index, BIAS_TYPE)], index, BIAS_TYPE);
#else
  return 0.0f;
#endif
}
