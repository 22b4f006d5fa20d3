// For kernels without local memory: each work item owns a patch of ITEM_H x
// ITEM_W outputs, and ITEM_QUADS quads of channels.
//
// A step covers FORM_H x FORM_W filter taps, whose inputs it loads once, as
// SPAN_H rows of SPAN_W cells. A tuned form compiles in the filter's width and
// the stride (FORM_STRIDE), and needs dilation 1. The general form has
// FORM_STRIDE 0 and takes one tap a step.

#if FORM_STRIDE
#define SPAN_H ((ITEM_H - 1) * FORM_STRIDE + FORM_H)
#define SPAN_W ((ITEM_W - 1) * FORM_STRIDE + FORM_W)
#define SPAN_PITCH FORM_STRIDE
#define SPAN_STEP_H 1
#define SPAN_STEP_W 1
#else
#define SPAN_H ITEM_H
#define SPAN_W ITEM_W
#define SPAN_PITCH 1
#define SPAN_STEP_H STRIDE_H
#define SPAN_STEP_W STRIDE_W
#endif
#define PATCH_SIZE (ITEM_H * ITEM_W)
#define SUMS (PATCH_SIZE * ITEM_QUADS)

STRUCT(Patch) {
  Window window;
  int position;  // Of its first output.
  int rows;      // How many rows and columns lie in the output.
  int columns;
  int group;
  int quad;  // Its first.
  int split;
  bool wanted;
};

// Neighbouring work items follow the layout, to load and store side by side.
FUNCTION Patch OwnPatch(CONTEXT) {
  int item = GLOBAL_ID;
#if CHANNELS_LAST
  int above = Divide(item, BY_CHANNEL_ITEMS);
  int channels = item - above * CHANNEL_ITEMS;
  int split = Divide(above, BY_PATCHES);
  int place = above - split * PATCHES;
#else
  int above = Divide(item, BY_PATCHES);
  int place = item - above * PATCHES;
  int split = Divide(above, BY_CHANNEL_ITEMS);
  int channels = above - split * CHANNEL_ITEMS;
#endif
  int band = Divide(place, BY_PATCHES_W);
  int plane = Divide(band, BY_PATCHES_H);
  int batch = GENERAL != 0 ? Divide(plane, BY_OUT_D) : plane;
  int y = (band - plane * PATCHES_H) * ITEM_H;
  int x = (place - band * PATCHES_W) * ITEM_W;

  Patch own;
  own.window = WindowAt(PASS, batch, plane - batch * OUT_D, y, x);
  own.position = (plane * OUT_H + y) * OUT_W + x;
  own.rows = OUT_H - y;
  own.columns = OUT_W - x;
  own.group = Divide(channels, BY_GROUP_ITEMS);
  own.quad = (channels - own.group * GROUP_ITEMS) * ITEM_QUADS;
  own.split = split;
  own.wanted = split < SPLITS;
#if GUARDED
  bool flagged = false;
  NO_UNROLL for (int i = 0; i < PATCH_SIZE && !flagged; ++i) {
    if (own.wanted && i / ITEM_W < own.rows && i % ITEM_W < own.columns) {
      flagged = Wanted(PASS, own.position + i / ITEM_W * OUT_W + i % ITEM_W,
                       own.group, own.quad);
    }
  }
  own.wanted = flagged;
#endif
  return own;
}

// The cell at (row, column) of the span that starts at `tap`.
FUNCTION Tap InSpan(CONTEXT, Tap tap, int row, int column) {
  tap.y += row * SPAN_STEP_H;
  tap.x += column * SPAN_STEP_W;
  return tap;
}

// Adds the products of step `step`, STEP_TERMS for each sum, to
// block[quad][row][column]. Each kernel defines it.
FUNCTION void AddStep(CONTEXT, Patch own, int step,
                      ARRAY_REF(vec4, block, SUMS));

FUNCTION void Main(CONTEXT) {
#if GUARDED
  if (!AnyWanted(PASS)) return;
#endif
  Patch own = OwnPatch(PASS);
  if (!own.wanted) return;
  vec4 block[SUMS];
  Sum4 total[SUMS];
  UNROLL for (int i = 0; i < SUMS; ++i) {
    block[i] = SPLAT4(0.0f);
    total[i] = ZERO_SUM;
  }
  int step = own.split * SPLIT_STEPS;
  int end = min(step + SPLIT_STEPS, STEPS);
  NO_UNROLL while (step < end) {
    int block_end = min(step + BLOCK_TERMS / STEP_TERMS, end);
    NO_UNROLL for (; step < block_end; ++step) AddStep(PASS, own, step, block);
    UNROLL for (int i = 0; i < SUMS; ++i) FOLD(total[i], block[i])
  }
  UNROLL for (int i = 0; i < SUMS; ++i) {
    int quad = own.quad + i / PATCH_SIZE;
    int row = i % PATCH_SIZE / ITEM_W;
    int column = i % ITEM_W;
    if (quad < OUT_QUADS && row < own.rows && column < own.columns) {
      Finish(PASS, own.split, own.position + row * OUT_W + column, own.group,
             quad, total[i]);
    }
  }
}
