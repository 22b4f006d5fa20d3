// The judge's test of the second bound. A tile's rounding error follows its
// brightest values, and an output can bear it if its window holds one input
// that reaches a threshold: see repair.h. The windows of a block of
// BLOCK_D x BLOCK_H x BLOCK_W outputs overlap, so a work item looks for one such
// input where they all do, and flags the block if PROBES tries find none.
//
// A team of TEAM work items finds the threshold of one group of one tile, and
// PIECES such teams share its blocks.
//
//   maxima  local, [team][4]: the bits of the largest .z and .w of the input
//           records, then those of the output records.

#define PROBES 64
#define PROBES_AT_ONCE 4
// Fainter inputs might underflow in a transform.
#define LEAST_THRESHOLD 1e-30f

STRUCT(Team) {
  bool exists;
  int unit;  // Counts [tile][group].
  int tile;
  int group;
  int piece;
  int member;
  int first_maximum;
};

// `item` counts the work items of all teams.
FUNCTION Team TeamOf(CONTEXT, int item) {
  int index = Divide(item, BY_TEAM);
  Team team;
  team.unit = Divide(index, BY_PIECES);
  team.exists = team.unit < UNITS;
  team.tile = Divide(team.unit, BY_GROUPS);
  team.group = team.unit - team.tile * GROUPS;
  team.piece = index - team.unit * PIECES;
  team.member = item - index * TEAM;
  team.first_maximum = 4 * Divide(LOCAL_ID, BY_TEAM);
  return team;
}

// With WEIGH each group has records of its own, and otherwise all share them.
// Returns the .zw of input record `i`, and then those of output record `i`. Past
// the last record it takes that one again.
FUNCTION uvec4 PeaksAt(CONTEXT, Team team, int i) {
  int group = WEIGH != 0 ? team.group : 0;
  int of_inputs = group * GROUP_INPUTS + min(i, GROUP_INPUTS - 1);
  int of_outputs = IN_RECORDS + group * GROUP_OUTPUTS + min(i, GROUP_OUTPUTS - 1);
  uvec2 inputs = LOAD_64(ledger, 2 * RECORD_AT(team.tile, of_inputs) + 1);
  uvec2 outputs = LOAD_64(ledger, 2 * RECORD_AT(team.tile, of_outputs) + 1);
  return UVEC4(inputs.x, inputs.y, outputs.x, outputs.y);
}

// `own` is what PeaksAt gave for the member's own number.
FUNCTION void GatherMaxima(CONTEXT, Team team, uvec4 own) {
  int records = max(GROUP_INPUTS, GROUP_OUTPUTS);
  NO_UNROLL for (int i = team.member + TEAM; i < records; i += TEAM) {
    own = max(own, PeaksAt(PASS, team, i));
  }
  if (team.member >= records) return;
  if (own.x != 0u) LOCAL_MAX(maxima[team.first_maximum], own.x);
  if (own.y != 0u) LOCAL_MAX(maxima[team.first_maximum + 1], own.y);
  if (own.z != 0u) LOCAL_MAX(maxima[team.first_maximum + 2], own.z);
  if (own.w != 0u) LOCAL_MAX(maxima[team.first_maximum + 3], own.w);
}

// Its bits. They are 0 if every output passes, whatever its window holds.
FUNCTION uint ThresholdOf(CONTEXT, Team team) {
  uint peak = maxima[team.first_maximum];
  if (peak == 0u || INPUT_WEIGHT == 0.0f) return 0u;
  float threshold =
      INPUT_WEIGHT * AS_FLOAT(maxima[team.first_maximum + 3]) * AS_FLOAT(peak) +
      OUTPUT_WEIGHT * AS_FLOAT(maxima[team.first_maximum + 2]);
  return max(MagnitudeBits(threshold), FLOAT_BITS(LEAST_THRESHOLD));
}

// Along one axis: taps of a block's first window.
STRUCT(TapRange) {
  int first;
  int count;
};

// The taps whose cells lie in the input and in the windows of all `outputs`.
// The first window starts at cell `start`, and the input ends with cell `last`.
FUNCTION TapRange SharedTaps(int start, int outputs, int stride, int dilation,
                             int taps, int last) {
  int low = max((outputs - 1) * stride, -start);
  int high = last - start;
  TapRange range;
  range.first = Over(low + dilation - 1, dilation);
  range.count =
      high < 0 ? 0 : min(Over(high, dilation) + 1, taps) - range.first;
  return range;
}

// Try `i` of a sequence that spreads evenly over `count` choices. `turn` is an
// irrational fraction of 2^32, and differs from axis to axis.
FUNCTION int Pick(int i, uint turn, int count) {
  return TO_INT(MultiplyHigh(TO_UINT(i) * turn, TO_UINT(count)));
}

#if GENERAL
#define LAST_CELL(size, upsample) (((size) - 1) * (upsample))
#else
#define LAST_CELL(size, upsample) ((size) - 1)
#endif

// The bits of the largest magnitude that `probes` tries find for a block. They
// stop once it reaches `enough`. A block without outputs needs no input, and
// gets the largest bits of all.
FUNCTION uint Probe(CONTEXT, Team team, int block, int probes, uint enough) {
  Tile tile = TileAt(PASS, team.tile);
  int row = Divide(block, BY_BLOCKS_W);
  int slab = Divide(row, BY_BLOCKS_H);
  int z = slab * BLOCK_D;
  int y = (row - slab * BLOCKS_H) * BLOCK_H;
  int x = (block - row * BLOCKS_W) * BLOCK_W;
  if (z >= tile.depth || y >= tile.height || x >= tile.width) return 0xffffffffu;

  Window window = WindowAt(PASS, tile.batch, tile.z + z, tile.y + y, tile.x + x);
  window.first += team.group * IN_CHANNELS * IN_CHANNEL_STRIDE;
  TapRange deep = SharedTaps(window.z, min(tile.depth - z, BLOCK_D), STRIDE_D,
                             DILATION_D, FILTER_D, LAST_CELL(IN_D, UPSAMPLE_D));
  TapRange down = SharedTaps(window.y, min(tile.height - y, BLOCK_H), STRIDE_H,
                             DILATION_H, FILTER_H, LAST_CELL(IN_H, UPSAMPLE_H));
  TapRange across =
      SharedTaps(window.x, min(tile.width - x, BLOCK_W), STRIDE_W, DILATION_W,
                 FILTER_W, LAST_CELL(IN_W, UPSAMPLE_W));
  int tries = min(deep.count, min(down.count, across.count)) > 0 ? probes : 0;
  uint brightest = 0u;
  NO_UNROLL for (int next = 0; next < tries && brightest < enough;
                 next += PROBES_AT_ONCE) {
    UNROLL for (int i = 0; i < PROBES_AT_ONCE; ++i) {
      Tap tap;
      tap.z = (deep.first + Pick(next + i, 0xbbe30b23u, deep.count)) * DILATION_D;
      tap.y = (down.first + Pick(next + i, 0xc13fa9a9u, down.count)) * DILATION_H;
      tap.x = (across.first + Pick(next + i, 0x91e10da5u, across.count)) *
              DILATION_W;
      int channel = Pick(next + i, 0x9e3779b9u, IN_CHANNELS);
      Cell cell = CellAt(PASS, window, tap);
      float value =
          LoadInput(PASS, cell.inside, cell.index + channel * IN_CHANNEL_STRIDE);
      brightest = max(brightest, MagnitudeBits(value));
    }
  }
  return brightest;
}

FUNCTION int FirstBlock(CONTEXT, Team team) {
  return team.piece * TEAM + team.member;
}

// Starts the team's search for its threshold. While the records are on their way
// it makes the first tries for the member's first block, and returns what they
// found. On most images that settles the block, with no second wait for memory.
FUNCTION uint StartTest(CONTEXT, Team team) {
  uvec4 peaks = PeaksAt(PASS, team, team.member);
  uint found = Probe(PASS, team, FirstBlock(PASS, team), PROBES_AT_ONCE, 1u);
  GatherMaxima(PASS, team, peaks);
  return found;
}

// After a barrier that follows StartTest, which returned `found`.
FUNCTION void FlagBlocks(CONTEXT, Team team, uint found) {
  uint threshold = ThresholdOf(PASS, team);
  uint dropped_nan = maxima[team.first_maximum + 1];
  bool alarm = dropped_nan != 0u;
  int first = FirstBlock(PASS, team);
  if (first == 0) {
    ledger[SUMMARIES_AT + 2 * team.unit] = threshold;
    ledger[SUMMARIES_AT + 2 * team.unit + 1] = dropped_nan;
  }
  int blocks = BLOCKS_D * BLOCKS_H * BLOCKS_W;
  NO_UNROLL for (int block = first; block < blocks; block += PIECES * TEAM) {
    if (block != first || found < threshold) {
      found = Probe(PASS, team, block, PROBES, threshold);
    }
    bool passes = found >= threshold;
    ledger[BLOCK_FLAGS_AT + team.unit * blocks + block] =
        passes ? 0u : 0xffffffffu;
    alarm = alarm || !passes;
  }
  if (alarm) ledger[JUDGE_ALARM] = 1u;
}
