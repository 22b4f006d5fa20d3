// Tensors whose last axis, of INNER cells, the operator leaves alone. The rows of
// tensor X start at X_AT, and are X_PITCH apart. A work item has up to four
// neighbours in one row of `dst`.

DEFINE_LOAD(LoadSource, src)

#define WIDE ((INNER & 3) == 0 ? 1 : 0)

STRUCT(Lanes) {
  int row;
  int first;
  int count;
};

FUNCTION Lanes LanesOf(CONTEXT, int id) {
  Lanes lanes;
  lanes.row = Divide(id, BY_QUADS);
  lanes.first = (id - lanes.row * QUADS) * 4;
  lanes.count = WIDE != 0 ? 4 : INNER - lanes.first;
  return lanes;
}

FUNCTION vec4 LoadRow(CONTEXT, Lanes lanes, int row) {
  return LoadSource(PASS, SRC_TYPE, SRC_AT + row * SRC_PITCH + lanes.first, 1, lanes.count,
                    WIDE);
}

FUNCTION void StoreRow(CONTEXT, Lanes lanes, vec4 y) {
  Store(PASS, DST_AT + lanes.row * DST_PITCH + lanes.first, 1, lanes.count, WIDE, y);
}
