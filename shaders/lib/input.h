// Reads the input, `src`, as floats. Quantized values lose their zero point, so
// padding is 0 for every type.
//
//   SRC_QUADS  1 if `src` is bound as aligned runs of four channels.
//   GENERAL    1 if the problem has depth or an upsampled input.

FUNCTION float ZeroPointIf(CONTEXT, bool wanted) {
  return TYPE >= INT8 && wanted ? IN_ZERO_POINT : 0.0f;
}

#if !SRC_QUADS
// 0 unless `wanted`.
FUNCTION float LoadInput(CONTEXT, bool wanted, int index) {
  float x = Decode(LOAD_IF(wanted, src, WordOf(index, TYPE)), index, TYPE);
  return x - ZeroPointIf(PASS, wanted);
}
#endif

// Up to four channels, from element `index` on. Lanes past `count` are 0.
FUNCTION vec4 LoadChannels(CONTEXT, int index, int count) {
#if !SRC_QUADS
  return VEC4(LoadInput(PASS, count > 0, index),
              LoadInput(PASS, count > 1, index + IN_CHANNEL_STRIDE),
              LoadInput(PASS, count > 2, index + 2 * IN_CHANNEL_STRIDE),
              LoadInput(PASS, count > 3, index + 3 * IN_CHANNEL_STRIDE));
#elif TYPE == FLOAT32
  return AS_VEC4(LOAD_IF(count > 0, src, index >> 2));
#elif TYPE == FLOAT16
  uvec2 words = LOAD_IF(count > 0, src, index >> 2);
  vec4 x;
  x.xy = UnpackHalves(words.x);
  x.zw = UnpackHalves(words.y);
  return x;
#else
  return UnpackBytes(LOAD_IF(count > 0, src, index >> 2), TYPE,
                     ZeroPointIf(PASS, count > 0));
#endif
}

// Where the window of an output starts, in the upsampled input.
STRUCT(Window) {
  int first;  // The sample's first element.
  int z;
  int y;
  int x;
};

FUNCTION Window WindowAt(CONTEXT, int batch, int z, int y, int x) {
  Window window;
  window.first = IN_AT + batch * IN_BATCH_STRIDE;
  window.z = GENERAL != 0 ? z * STRIDE_D - PAD_D : 0;
  window.y = y * STRIDE_H - PAD_H;
  window.x = x * STRIDE_W - PAD_W;
  return window;
}

// `position` counts outputs over batch, depth, height and width.
FUNCTION Window WindowOf(CONTEXT, int position) {
  int row = Divide(position, BY_OUT_W);
  int plane = Divide(row, BY_OUT_H);
  int batch = GENERAL != 0 ? Divide(plane, BY_OUT_D) : plane;
  return WindowAt(PASS, batch, plane - batch * OUT_D, row - plane * OUT_H,
                  position - row * OUT_W);
}

// How far a filter tap lies from the window's start.
STRUCT(Tap) {
  int z;
  int y;
  int x;
};

FUNCTION Tap TapOf(CONTEXT, int index) {
  int row = Divide(index, BY_FILTER_W);
  int plane = GENERAL != 0 ? Divide(row, BY_FILTER_H) : 0;
  Tap tap;
  tap.z = plane * DILATION_D;
  tap.y = (row - plane * FILTER_H) * DILATION_H;
  tap.x = (index - row * FILTER_W) * DILATION_W;
  return tap;
}

FUNCTION bool Below(int coordinate, int size) {
  return TO_UINT(coordinate) < TO_UINT(size);
}

// A cell of the input. `index` is its channel 0, and means nothing outside.
STRUCT(Cell) {
  int index;
  bool inside;
};

FUNCTION Cell CellAt(CONTEXT, Window window, Tap tap) {
  int y = window.y + tap.y;
  int x = window.x + tap.x;
  Cell cell;
#if GENERAL
  int z = window.z + tap.z;
  int cell_z = Divide(max(z, 0), BY_UPSAMPLE_D);
  int cell_y = Divide(max(y, 0), BY_UPSAMPLE_H);
  int cell_x = Divide(max(x, 0), BY_UPSAMPLE_W);
  cell.inside = cell_z * UPSAMPLE_D == z && cell_z < IN_D &&
                cell_y * UPSAMPLE_H == y && cell_y < IN_H &&
                cell_x * UPSAMPLE_W == x && cell_x < IN_W;
  y = cell_z * IN_H + cell_y;
  x = cell_x;
#else
  cell.inside = BOTH(Below(y, IN_H), Below(x, IN_W));
#endif
  cell.index = window.first + (y * IN_W + x) * IN_CELL_STRIDE;
  return cell;
}

// Channels `channel` to `channel` + 3 of a group, under one tap.
FUNCTION vec4 LoadQuad(CONTEXT, Window window, Tap tap, int group,
                       int channel) {
  Cell cell = CellAt(PASS, window, tap);
  return LoadChannels(
      PASS, cell.index + (group * IN_CHANNELS + channel) * IN_CHANNEL_STRIDE,
      cell.inside ? IN_CHANNELS - channel : 0);
}
