// A work group walks down the columns of `src`, [outer][LENGTH][INNER]. It takes one
// of SLABS slabs of 4 * QUADS columns, and one of CHUNKS chunks of ROWS * TURNS
// rows. A work item has four columns, and every ROWS-th row of the chunk.

DEFINE_LOAD(LoadSource, src)

#define WIDE ((INNER & 3) == 0 ? 1 : 0)

STRUCT(Walker) {
  int outer;
  int chunk;
  int top;     // The chunk's first row.
  int row;     // The work item's first, counted from `top`.
  int column;  // It is in range, even for an idle work item.
  bool works;
};

FUNCTION Walker WalkerOf(CONTEXT) {
  Walker w;
  int part = Divide(GROUP_ID, BY_SLABS);
  w.outer = Divide(part, BY_CHUNKS);
  w.chunk = part - w.outer * CHUNKS;
  w.top = w.chunk * ROWS * TURNS;
  w.row = Divide(LOCAL_ID, BY_QUADS);
  int column = ((GROUP_ID - part * SLABS - w.row) * QUADS + LOCAL_ID) * 4;
  w.works = w.row < ROWS && column < INNER;
  w.column = column < INNER ? column : 0;
  return w;
}

FUNCTION int IndexOf(CONTEXT, Walker w, int row) {
  return (w.outer * LENGTH + row) * INNER + w.column;
}

// Past the last row it repeats that one.
FUNCTION vec4 LoadRow(CONTEXT, Walker w, int row) {
  return LoadSource(PASS, SRC_TYPE, IndexOf(PASS, w, min(row, LENGTH - 1)), 1,
                    INNER - w.column, WIDE);
}

// Each block runs for rows `row` and the three that follow it in the work item's
// share, which it has as x[0] to x[3]. So four loads are in flight together.
#define FOR_EACH_FOUR_ROWS(w, row)                                        \
  for (int row = w.top + w.row; row < min(w.top + ROWS * TURNS, LENGTH); \
       row += 4 * ROWS)
#define LOAD_FOUR_ROWS(w, row, x) \
  vec4 x[4];                      \
  UNROLL for (int i = 0; i < 4; ++i) x[i] = LoadRow(PASS, w, row + i * ROWS)
// Whether x[i] is one of the chunk's.
#define IS_OWN(w, row, i) (row + i * ROWS < min(w.top + ROWS * TURNS, LENGTH))

// Of the work item's share of the chunk.
FUNCTION vec4 SumOfRows(CONTEXT, Walker w) {
  vec4 sum = SPLAT4(0.0f);
  FOR_EACH_FOUR_ROWS(w, row) {
    LOAD_FOUR_ROWS(w, row, x);
    vec4 part = SPLAT4(0.0f);
    UNROLL for (int i = 0; i < 4; ++i) {
      if (IS_OWN(w, row, i)) part += x[i];
    }
    sum += part;
  }
  return sum;
}
