// Loads and stores up to four elements of any type, as floats.
//
// Types, strides and modes are arguments, so that one kernel serves every use
// of an operator. With SPECIAL they are constants, and the branches fold away.

// A kernel with barriers must have FIXED_TYPES: PoCL takes minutes to compile one
// that has loops behind branches.
#if SPECIAL || defined(FIXED_TYPES)
#define EACH UNROLL
#else
#define EACH NO_UNROLL
#endif

// For a loop whose count is a size. Unrolled, its loads are in flight together.
#if SPECIAL
#define EACH_FIXED UNROLL_16
#else
#define EACH_FIXED
#endif

#define POSITIVE_INFINITY AS_FLOAT(0x7f800000u)
#define NOT_A_NUMBER AS_FLOAT(0x7fc00000u)
#define TWO_TO_32 4294967296.0f

// The binary logarithm of an element's bytes.
FUNCTION int SizeShift(int type) { return (SIZE_SHIFTS >> (2 * type)) & 3; }

// `word` holds element `index`; `next` follows it, for the 64-bit types.
FUNCTION float ValueOf(uint word, uint next, int index, int type) {
  if (type == FLOAT32 || type == FLOAT16 || SizeShift(type) == 0) return Decode(word, index, type);
  uint top = word << (16 - (index & 1) * 16);
  if (type == INT16) return TO_FLOAT(TO_INT(top) >> 16);
  if (type == UINT16) return TO_FLOAT(top >> 16);
  if (type == INT32 || (type == INT64 && TO_INT(next) == TO_INT(word) >> 31)) {
    return TO_FLOAT(TO_INT(word));
  }
  float high = type == INT64 ? TO_FLOAT(TO_INT(next)) : TO_FLOAT(next);
  return high * TWO_TO_32 + TO_FLOAT(word);
}

// Defines Name(PASS, type, index, stride, count, wide), which gives `count`
// elements. `wide` says that the stride is 1 and the index a multiple of 4.
#define DEFINE_LOAD(Name, words)                                              \
  FUNCTION vec4 Name(CONTEXT, int type, int index, int stride, int count,     \
                     int wide) {                                              \
    if (wide != 0 && type == FLOAT32) {                                       \
      return AS_VEC4(LOAD_128(words, index >> 2));                            \
    }                                                                         \
    if (wide != 0 && type == FLOAT16) {                                       \
      uvec2 pairs = LOAD_64(words, index >> 2);                               \
      vec2 low = UnpackHalves(pairs.x);                                       \
      vec2 high = UnpackHalves(pairs.y);                                      \
      return VEC4(low.x, low.y, high.x, high.y);                              \
    }                                                                         \
    if (wide != 0 && SizeShift(type) == 0) {                                  \
      return UnpackBytes(words[index >> 2], type, 0.0f);                      \
    }                                                                         \
    vec4 x = SPLAT4(0.0f);                                                    \
    EACH for (int lane = 0; lane < 4; ++lane) {                               \
      int at = index + min(lane, count - 1) * stride;                         \
      int word = (at << SizeShift(type)) >> 2;                                \
      uint next = 0u;                                                         \
      if (SizeShift(type) == 3) next = words[word + 1];                       \
      x = VEC4(x.y, x.z, x.w, ValueOf(words[word], next, at, type));          \
    }                                                                         \
    return x;                                                                 \
  }

// Stores as many of the low bits as DST_TYPE has.
FUNCTION void StoreBits(CONTEXT, int index, uint low, uint high) {
  // A chain of equalities would become a switch on two bits, which Oclgrind misreads.
  int size_shift = SizeShift(DST_TYPE);
  if (size_shift >= 2) {
    dst[index << (size_shift - 2)] = low;
    if (size_shift == 3) dst[2 * index + 1] = high;
  } else if (size_shift == 1) {
    STORE_16(dst, index, low);
  } else {
    STORE_8(dst, index, low);
  }
}

// For an integer type, `y` must be a whole number in its range.
FUNCTION void StoreOne(CONTEXT, int index, float y) {
  if (DST_TYPE == FLOAT32) {
    dst[index] = FLOAT_BITS(y);
    return;
  }
  if (SizeShift(DST_TYPE) == 0) {
    StoreBits(PASS, index, FLOAT_BITS(OPAQUE4(SPLAT4(y)).x + ROUNDER), 0u);
    return;
  }
  float high = floor(ABS(y) * (1.0f / TWO_TO_32));
  uint size = TO_UINT(ABS(y) - high * TWO_TO_32);
  uint bits = y < 0.0f ? 0u - size : size;
  if (DST_TYPE == FLOAT16) bits = PackHalves(VEC2(y, 0.0f));
  StoreBits(PASS, index, bits,
            y < 0.0f ? ~TO_UINT(high) + (size == 0u ? 1u : 0u) : TO_UINT(high));
}

FUNCTION void Store(CONTEXT, int index, int stride, int count, int wide,
                    vec4 y) {
  if (wide != 0 && count >= 4 && DST_TYPE == FLOAT32) {
    uvec4 bits = VEC4_BITS(y);
    STORE_128(dst, index >> 2, bits);
  } else if (wide != 0 && count >= 4 && DST_TYPE == FLOAT16) {
    uvec2 bits = UVEC2(PackHalves(y.xy), PackHalves(y.zw));
    STORE_64(dst, index >> 2, bits);
  } else if (wide != 0 && count >= 4 && SizeShift(DST_TYPE) == 0) {
    dst[index >> 2] = LowBytes(VEC4_BITS(OPAQUE4(y) + ROUNDER));
  } else {
    EACH for (int lane = 0; lane < 4; ++lane) {
      if (lane < count) StoreOne(PASS, index + lane * stride, y.x);
      y = y.yzwx;
    }
  }
}

// Both keep a NaN.
FUNCTION float Larger(float a, float b) {
  return IsNan(a) ? a : IsNan(b) ? b : max(a, b);
}

FUNCTION float Smaller(float a, float b) { return -Larger(-a, -b); }

FUNCTION vec4 Larger4(vec4 a, vec4 b) {
  return VEC4(Larger(a.x, b.x), Larger(a.y, b.y), Larger(a.z, b.z),
              Larger(a.w, b.w));
}

// The first `count` lanes, and zeros in the others.
FUNCTION vec4 FirstLanes(vec4 x, int count) {
  return VEC4(count > 0 ? x.x : 0.0f, count > 1 ? x.y : 0.0f,
              count > 2 ? x.z : 0.0f, count > 3 ? x.w : 0.0f);
}

FUNCTION float SumOfLanes(vec4 x) { return (x.x + x.y) + (x.z + x.w); }
