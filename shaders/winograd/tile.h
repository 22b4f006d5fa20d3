// A work item takes one of CHANNELS channels of one tile of YIELD x YIELD
// outputs. A sample has SAMPLE_GROUPS work groups to itself, and each leaves a
// record for repair/judge.kernel.
//
// Transformed tiles follow the layer's layout, so that neighbouring work items
// load and store side by side: [tile][point][channel] if CHANNELS_LAST, and
// otherwise [point][channel][tile].

STRUCT(Tile) {
  bool exists;
  int batch;
  int channel;
  int z;  // Its first output.
  int y;
  int x;
  int first;  // Its first point, among the transformed tiles.
  int pitch;  // From one point to the next.
  int record;  // Among its sample's records of inputs, or of outputs.
};

FUNCTION Tile OwnTile(CONTEXT) {
  Tile tile;
  tile.batch = Divide(GROUP_ID, BY_SAMPLE_GROUPS);
  int group = GROUP_ID - tile.batch * SAMPLE_GROUPS;
  int item = group * GROUP_SIZE + LOCAL_ID;
  tile.record = group;
  tile.exists = item < SAMPLE_TILES * CHANNELS;
#if CHANNELS_LAST
  int index = Divide(item, BY_CHANNELS);
  tile.channel = item - index * CHANNELS;
  tile.first =
      (tile.batch * SAMPLE_TILES + index) * POINTS * CHANNELS + tile.channel;
  tile.pitch = CHANNELS;
#else
  tile.channel = Divide(item, BY_SAMPLE_TILES);
  int index = item - tile.channel * SAMPLE_TILES;
  tile.first = tile.channel * ALL_TILES + tile.batch * SAMPLE_TILES + index;
  tile.pitch = CHANNELS * ALL_TILES;
#endif
  int row = Divide(index, BY_TILES_W);
  tile.z = Divide(row, BY_TILES_H);
  tile.y = (row - tile.z * TILES_H) * YIELD;
  tile.x = (index - row * TILES_W) * YIELD;
  return tile;
}
