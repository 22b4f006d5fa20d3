// The ledger: one array of uint, in which a transform describes its tiles and
// later steps say what must be repaired. Tiles are counted over the batch.
//
//   word 0, 1       Alarms. The transform clears both. The judge sets the first
//                   if any flag is set, and fft/sweep.kernel sets the second.
//   word 4 on       Records, [tile][RECORDS], of four floats each.
//   TILE_FLAGS_AT   [tile]: nonzero if the whole tile needs repair.
//   SUMMARIES_AT    [tile][group][2]: the threshold of repair/probe.h, and
//                   whether the transform loaded a NaN as zero.
//   BLOCK_FLAGS_AT  [tile][group][block]: see repair/guard.h.
//
// The first IN_RECORDS of a tile describe its inputs, the others its outputs:
//
//       inputs                        outputs
//   .x  the norm of all cells         the norm of all cells
//   .y  that of the inner ones        that of those kept
//   .z  the largest magnitude         the largest before the bias, over |w|_1
//   .w  1 if a NaN loaded as zero     |w|_2 / |w|_1 of the filter

#define JUDGE_ALARM 0
#define SWEEP_ALARM 1
// Where a record lies, counted in runs of four words.
#define RECORD_AT(tile, record) (1 + (tile) * RECORDS + (record))
