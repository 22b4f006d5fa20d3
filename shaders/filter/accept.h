// Takes an output from the transformed `tiles`, if judge.kernel's verdict on its
// tile shows that it is as accurate as its own window.

#define ACCEPTS 1

// `window` is where the output's window starts in `src`.
FUNCTION bool Accept(CONTEXT, int batch, int group, int z, int y, int x, int window,
                     Real* result) {
  int tile_z = Divide(z, BY_YIELD_D);
  int tile_y = Divide(y, BY_YIELD_H);
  int tile_x = Divide(x, BY_YIELD_W);
  int plane =
      (((batch * TILES_D + tile_z) * TILES_H + tile_y) * TILES_W + tile_x) * GROUPS + group;
  int row = (plane * TILE_D + z - tile_z * YIELD_D) * TILE_H + y - tile_y * YIELD_H;
  *result = READ(tiles, row * TILE_W + x - tile_x * YIELD_W);
  Real least_output = READ(verdicts, 2 * plane);
  if (least_output < 0) return false;
  if (fabs(*result) >= least_output) return true;
  Real least_input = READ(verdicts, 2 * plane + 1);
  NO_UNROLL for (int line = 0; line < FILTER_D * FILTER_H; ++line) {
    int depth = Divide(line, BY_FILTER_H);
    int at = window + (depth * IN_H + line - depth * FILTER_H) * IN_W;
    NO_UNROLL for (int t = 0; t < FILTER_W; ++t) {
      if (fabs(READ(src, at + t)) >= least_input) return true;
    }
  }
  return false;
}
