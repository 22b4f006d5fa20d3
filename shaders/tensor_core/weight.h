// The raw weights, as the GEMM counts them. A tap of the kernel may cover FOLDED
// taps of the filter: see gather.kernel. Or a group of the kernel may be a BUNDLE
// of groups: see bundle.h. Each PLANE_TAPS taps of the kernel are padded to
// PLANE_TERMS terms.

// Term `k` of an output channel's sum. It is 0 in all padding.
FUNCTION float WeightAt(CONTEXT, int group, int channel, int k) {
  int plane = Divide(k, BY_PLANE_TERMS);
  k -= plane * PLANE_TERMS;
  int wide_tap = Divide(k, BY_IN_PADDED);
  int folded = k - wide_tap * IN_PADDED;
  int within = Divide(folded, BY_IN_CHANNELS);
  int tap = (plane * PLANE_TAPS + wide_tap) * FOLDED + (BUNDLE > 1 ? 0 : within);
  group = group * BUNDLE + (BUNDLE > 1 ? within : 0);
  if (group >= GROUPS || channel >= OUT_CHANNELS || wide_tap >= PLANE_TAPS ||
      within >= FOLDED * BUNDLE) {
    return 0.0f;
  }
  return RawWeight(PASS, group, channel, folded - within * IN_CHANNELS, tap);
}

// The output channel that a column holds. A tensor core gives lane l columns
// 2 (l % 4) and the next of every eight. Channels are shuffled within each
// 16 * RUN, so that these add up to RUN neighbouring quads.
FUNCTION int ChannelOf(CONTEXT, int column) {
  if (BUNDLE > 1) return column;
  int slot = column % (16 * RUN);
  return column - slot + slot % 8 / 2 * 4 * RUN + slot / 8 * 2 + slot % 2;
}
