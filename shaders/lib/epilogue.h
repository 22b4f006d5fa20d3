// The one epilogue: bias, residual, scale, activation, requantization, store.
//
// Output channels form OUT_GROUPS runs of OUT_CHANNELS, each padded to
// OUT_QUADS quads. `weights` holds a bias for each quad from BIAS_AT, then a
// scale for each if the layer has any. With channels last, the first position
// is at OUT_AT, and the others follow OUT_CELL_STRIDE apart.
//
//   DST_QUADS  1 if `dst` is bound as aligned runs of four channels.
//   PARTIAL    1 if `dst` takes partial sums, [split][position][quad], for
//              reduce.kernel to finish.
//   RESIDUAL   Whether `residual`, which is bound as `dst` is, is added: never
//              (0), BEFORE_ACTIVATION or AFTER_ACTIVATION.
//   SCALES     1 if float sums have scales.

#define BEFORE_ACTIVATION 1
#define AFTER_ACTIVATION 2

#if !PARTIAL
FUNCTION vec4 ScaleAt(CONTEXT, int quad) {
  return AS_VEC4(weights[BIAS_AT + OUT_GROUPS * OUT_QUADS + quad]);
}

#if RESIDUAL
// The element of `residual` that goes with element `index` of `dst`.
FUNCTION int ResidualIndex(CONTEXT, int index) {
#if CHANNELS_LAST
  index += RESIDUAL_AT - OUT_AT +
           Divide(index, BY_OUT_CELL_STRIDE) * (RESIDUAL_CELL_STRIDE - OUT_CELL_STRIDE);
#endif
  return index;
}
#endif

// For a quantized type it returns 1.5 * 2^23 plus the stored integer: that sum
// rounds to nearest, and leaves the integer in the low bits.
FUNCTION vec4 Transform(CONTEXT, int quad, Sum4 sum) {
  sum += AS_SUM(weights[BIAS_AT + quad]);
#if TYPE >= INT8
  vec4 y = Activate4(PASS, TO_VEC4(sum) * ScaleAt(PASS, quad)) * OUT_RECIPROCAL_SCALE;
#if ACTIVATION == ACTIVATION_SQRT
  // The root of a negative sum has no integer: it becomes the zero point.
  y = VEC4(IsNan(y.x) ? 0.0f : y.x, IsNan(y.y) ? 0.0f : y.y,
           IsNan(y.z) ? 0.0f : y.z, IsNan(y.w) ? 0.0f : y.w);
#endif
  float low = (TYPE == INT8 ? -128.0f : 0.0f) - OUT_ZERO_POINT;
  y = min(max(y, SPLAT4(low)), SPLAT4(low + 255.0f));
  return OPAQUE4(OPAQUE4(y) + 12582912.0f) + OUT_ZERO_POINT;
#else
  return Activate4(PASS, sum);
#endif
}

FUNCTION uint ByteOf(float y) { return FLOAT_BITS(y) & 255u; }

FUNCTION uint PackBytes(vec4 y) {
  return ByteOf(y.x) | (ByteOf(y.y) << 8) | (ByteOf(y.z) << 16) |
         (ByteOf(y.w) << 24);
}

#if !DST_QUADS
FUNCTION float PlusResidual(CONTEXT, int index, float sum) {
#if RESIDUAL
  index = ResidualIndex(PASS, index);
  sum += Decode(residual[WordOf(index, TYPE)], index, TYPE);
#endif
  return sum;
}

FUNCTION void StoreOutput(CONTEXT, int index, float y) {
#if TYPE == FLOAT32
  dst[index] = FLOAT_BITS(y);
#elif TYPE == FLOAT16
  uint bits = PackHalves(VEC2(y, 0.0f));
  STORE_16(dst, index, bits);
#else
  STORE_8(dst, index, ByteOf(y));
#endif
}

// For kernels that finish one float at a time, and have added its bias. They take
// no layer with SCALES.
FUNCTION void FinishOne(CONTEXT, int index, float sum) {
#if RESIDUAL == AFTER_ACTIVATION
  StoreOutput(PASS, index, PlusResidual(PASS, index, Activate(PASS, sum)));
#else
  StoreOutput(PASS, index, Activate(PASS, PlusResidual(PASS, index, sum)));
#endif
}
#endif

// Adds `count` channels of the residual, for the outputs from `index` on.
FUNCTION Sum4 PlusResiduals(CONTEXT, int index, int count, Sum4 sum) {
#if RESIDUAL && !DST_QUADS
  sum.x = PlusResidual(PASS, index, sum.x);
  if (count > 1) sum.y = PlusResidual(PASS, index + OUT_CHANNEL_STRIDE, sum.y);
  if (count > 2) {
    sum.z = PlusResidual(PASS, index + 2 * OUT_CHANNEL_STRIDE, sum.z);
  }
  if (count > 3) {
    sum.w = PlusResidual(PASS, index + 3 * OUT_CHANNEL_STRIDE, sum.w);
  }
#elif RESIDUAL && TYPE == FLOAT32
  sum += AS_VEC4(residual[ResidualIndex(PASS, index) >> 2]);
#elif RESIDUAL
  uvec2 words = residual[ResidualIndex(PASS, index) >> 2];
  sum.xy += UnpackHalves(words.x);
  sum.zw += UnpackHalves(words.y);
#endif
  return sum;
}

// Stores the first `count` channels of `y`, from element `index` on.
FUNCTION void StoreChannels(CONTEXT, int index, int count, vec4 y) {
#if !DST_QUADS
  StoreOutput(PASS, index, y.x);
  if (count > 1) StoreOutput(PASS, index + OUT_CHANNEL_STRIDE, y.y);
  if (count > 2) StoreOutput(PASS, index + 2 * OUT_CHANNEL_STRIDE, y.z);
  if (count > 3) StoreOutput(PASS, index + 3 * OUT_CHANNEL_STRIDE, y.w);
#elif TYPE == FLOAT32
  dst[index >> 2] = VEC4_BITS(y);
#elif TYPE == FLOAT16
  dst[index >> 2] = UVEC2(PackHalves(y.xy), PackHalves(y.zw));
#else
  dst[index >> 2] = PackBytes(y);
#endif
}
#endif

// The element that holds channel 0 of an output position.
FUNCTION int OutputIndex(CONTEXT, int position) {
#if CHANNELS_LAST
  return OUT_AT + position * OUT_CELL_STRIDE;
#else
  return position + Divide(position, BY_OUT_CHANNEL_STRIDE) *
                        (OUT_GROUPS * OUT_CHANNELS - 1) * OUT_CHANNEL_STRIDE;
#endif
}

// The same for the first channel of a group's quad.
FUNCTION int QuadIndex(CONTEXT, int position, int group, int quad) {
  return OutputIndex(PASS, position) +
         (group * OUT_CHANNELS + quad * 4) * OUT_CHANNEL_STRIDE;
}

// Takes the sums of one quad of a group at one position, both in range.
FUNCTION void Finish(CONTEXT, int split, int position, int group, int quad,
                     Sum4 sum) {
#if PARTIAL
  dst[((split * POSITIONS + position) * OUT_GROUPS + group) * OUT_QUADS +
      quad] = SUM_BITS(sum);
#else
  int index = QuadIndex(PASS, position, group, quad);
  int count = OUT_CHANNELS - quad * 4;
#if SCALES
  sum *= ScaleAt(PASS, group * OUT_QUADS + quad);
#endif
#if RESIDUAL == BEFORE_ACTIVATION
  sum = PlusResiduals(PASS, index, count, sum);
#endif
  vec4 y = Transform(PASS, group * OUT_QUADS + quad, sum);
#if RESIDUAL == AFTER_ACTIVATION
  y = PlusResiduals(PASS, index, count, y);
#endif
  StoreChannels(PASS, index, count, y);
#endif
}
