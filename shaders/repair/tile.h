// Where a tile lies. Tiles are counted [sample][TILES_D][TILES_H][TILES_W], and
// each yields YIELD_D x YIELD_H x YIELD_W outputs.

STRUCT(Tile) {
  int batch;
  int z;  // Its first output.
  int y;
  int x;
  int depth;  // How many of its outputs exist.
  int height;
  int width;
};

FUNCTION Tile TileAt(CONTEXT, int index) {
  int row = Divide(index, BY_TILES_W);
  int slab = Divide(row, BY_TILES_H);
  Tile tile;
  tile.batch = Divide(slab, BY_TILES_D);
  tile.z = (slab - tile.batch * TILES_D) * YIELD_D;
  tile.y = (row - slab * TILES_H) * YIELD_H;
  tile.x = (index - row * TILES_W) * YIELD_W;
  tile.depth = min(YIELD_D, OUT_D - tile.z);
  tile.height = min(YIELD_H, OUT_H - tile.y);
  tile.width = min(YIELD_W, OUT_W - tile.x);
  return tile;
}
