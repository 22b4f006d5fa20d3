// How a transform's work group leaves records in the ledger. Each work item has
// a record of its own inputs and one of its outputs, and the group merges them.
//
//   peaks  [4], local: the bits of the merged .zw of both records.

FUNCTION void StartRecords(CONTEXT) {
  if (LOCAL_ID < 4) peaks[LOCAL_ID] = 0u;
  if (GLOBAL_ID <= SWEEP_ALARM) ledger[GLOBAL_ID] = 0u;
}

FUNCTION void RaisePeak(CONTEXT, int index, float value) {
  if (MagnitudeBits(value) != 0u) LOCAL_MAX(peaks[index], MagnitudeBits(value));
}

// Every work item must call it. Returns the merged .xy of both records.
FUNCTION vec4 MergeRecords(CONTEXT, vec4 inputs, vec4 outputs) {
  // For StartRecords. It must stand here and not in the caller: Mesa crashes on
  // a function that has a barrier only in one that it calls.
  BARRIER();
  RaisePeak(PASS, 0, inputs.z);
  RaisePeak(PASS, 1, inputs.w);
  RaisePeak(PASS, 2, outputs.z);
  RaisePeak(PASS, 3, outputs.w);
  vec4 norms = VEC4(inputs.x, inputs.y, outputs.x, outputs.y);
  return CombineGroup(PASS, norms, GROUP_SIZE);
}

// These two are for one work item, and take what MergeRecords returned.
FUNCTION void StoreInputRecord(CONTEXT, int tile, int index, vec4 norms) {
  uvec4 words =
      UVEC4(FLOAT_BITS(norms.x), FLOAT_BITS(norms.y), peaks[0], peaks[1]);
  STORE_128(ledger, RECORD_AT(tile, index), words);
}

FUNCTION void StoreOutputRecord(CONTEXT, int tile, int index, vec4 norms) {
  uvec4 words =
      UVEC4(FLOAT_BITS(norms.z), FLOAT_BITS(norms.w), peaks[2], peaks[3]);
  STORE_128(ledger, RECORD_AT(tile, IN_RECORDS + index), words);
}

// Completes a record of outputs whose .z is their largest magnitude. `channel`
// is the filter's quad among the biases: see gains.kernel.
FUNCTION vec4 ForFilter(vec4 record, vec4 channel) {
  return VEC4(record.x, record.y, record.z * channel.y, channel.z);
}
