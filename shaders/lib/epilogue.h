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
//              (0), BEFORE_ACTIVATION or AFTER_ACTIVATION. A quantized type has
//              only the last.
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

#if TYPE >= INT8
// Outputs are floats that count steps. They are rounded and saturated as they are
// stored.
FUNCTION vec4 Saturated(vec4 y) {
  float low = TYPE == INT8 ? -128.0f : 0.0f;
  return min(max(y, SPLAT4(low)), SPLAT4(low + 255.0f));
}

FUNCTION uint PackBytes(CONTEXT, vec4 y) {
#ifdef PTX_BYTES
  return PackSaturated(y);
#else
  return LowBytes(VEC4_BITS(OPAQUE4(Saturated(y)) + ROUNDER));
#endif
}

FUNCTION vec4 Transform(CONTEXT, int quad, Sum4 sum) {
  vec4 x = TO_VEC4(sum + AS_SUM(weights[BIAS_AT + quad]));
#if ACTIVATION == ACTIVATION_IDENTITY
  vec4 y = x * (ScaleAt(PASS, quad) * OUT_RECIPROCAL_SCALE);
#else
  vec4 y = Activate4(PASS, x * ScaleAt(PASS, quad)) * OUT_RECIPROCAL_SCALE;
#endif
#if ACTIVATION == ACTIVATION_SQRT
  // The root of a negative sum has no integer: it becomes the zero point.
  y = VEC4(IsNan(y.x) ? 0.0f : y.x, IsNan(y.y) ? 0.0f : y.y,
           IsNan(y.z) ? 0.0f : y.z, IsNan(y.w) ? 0.0f : y.w);
#endif
  // ONNX rounds before it adds the zero point, which matters only for an odd one.
  if (RESIDUAL == 0 && ODD_ZERO_POINT == 0) return y + OUT_ZERO_POINT;
  return OPAQUE4(OPAQUE4(y) + ROUNDER) + (OUT_ZERO_POINT - ROUNDER);
}

#if RESIDUAL
// IntegerSum in common/problem.h.
FUNCTION vec4 IntegerSum(CONTEXT, vec4 y, vec4 added) {
  y = Saturated(y) * OWN_GAIN + (added * RESIDUAL_GAIN + SUM_SHIFT);
  return SUM_HAS_FLOOR != 0 ? max(y, SPLAT4(SUM_LOW)) : y;
}
#endif
#else
FUNCTION vec4 Transform(CONTEXT, int quad, Sum4 sum) {
  return Activate4(PASS, sum + AS_SUM(weights[BIAS_AT + quad]));
}
#endif

#if !DST_QUADS
FUNCTION float PlusResidual(CONTEXT, int index, float sum) {
#if RESIDUAL
  index = ResidualIndex(PASS, index);
  float added = Decode(residual[WordOf(index, TYPE)], index, TYPE);
#if TYPE >= INT8
  sum = IntegerSum(PASS, SPLAT4(sum), SPLAT4(added)).x;
#else
  sum += added;
#endif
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
  uint bits = PackBytes(PASS, SPLAT4(y));
  STORE_8(dst, index, bits);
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
FUNCTION vec4 PlusResiduals(CONTEXT, int index, int count, vec4 sum) {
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
#elif RESIDUAL && TYPE >= INT8
  uint word = residual[ResidualIndex(PASS, index) >> 2];
  sum = IntegerSum(PASS, sum, UnpackBytes(word, TYPE, 0.0f));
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
  dst[index >> 2] = PackBytes(PASS, y);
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
