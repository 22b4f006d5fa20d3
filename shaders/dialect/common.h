// What every kernel gets, written in the dialect itself.
//
// engine/source/source.cc also defines a macro for each type (FLOAT32), activation
// (ACTIVATION_RELU), elementwise function (ELEMENTWISE_ADD) and pad mode (PAD_EDGE).

#define GLOBAL_ID (GROUP_ID * GROUP_SIZE + LOCAL_ID)

// n / X for n >= 0, called as Divide(n, BY_X).
FUNCTION int Divide(int n, int multiplier, int shift) {
  uint u = TO_UINT(n);
  return TO_INT((MultiplyHigh(u, TO_UINT(multiplier)) + u) >> shift);
}

// n / and % a constant, for n >= 0: without the corrections that a sign needs.
FUNCTION int Over(int n, int divisor) {
  return TO_INT(TO_UINT(n) / TO_UINT(divisor));
}

FUNCTION int Rest(int n, int divisor) {
  return TO_INT(TO_UINT(n) % TO_UINT(divisor));
}

// The bits of |x|. They sort as magnitudes do, with NaN above infinity.
FUNCTION uint MagnitudeBits(float x) { return FLOAT_BITS(x) & 0x7fffffffu; }

// By the bits, since GLSL compilers may assume that no value is NaN.
FUNCTION bool IsNan(float x) { return MagnitudeBits(x) > 0x7f800000u; }
FUNCTION bool IsFinite(float x) { return MagnitudeBits(x) < 0x7f800000u; }

// Element `index` of a tensor of `type` lies in this word of it.
FUNCTION int WordOf(int index, int type) {
  return type == FLOAT16 ? index >> 1
         : (type == INT8 || type == UINT8) ? index >> 2
                                           : index;
}

// The value of that element, given its word. Not for INT32.
FUNCTION float Decode(uint word, int index, int type) {
  if (type == FLOAT32) return AS_FLOAT(word);
  if (type == FLOAT16) return UnpackHalves(word >> ((index & 1) * 16)).x;
  uint top = word << (24 - (index & 3) * 8);
  return type == INT8 ? TO_FLOAT(TO_INT(top) >> 24) : TO_FLOAT(top >> 24);
}

// The four elements of an 8-bit `type` in a word, each less the whole number `zero`.
FUNCTION vec4 UnpackBytes(uint word, int type, float zero) {
  return BytesLess(type == INT8 ? word ^ 0x80808080u : word,
                   type == INT8 ? zero + 128.0f : zero);
}

// A sum with it rounds to a whole number, ties to even, and has that number in
// its low bits. It is 1.5 * 2^23.
#define ROUNDER 12582912.0f

// The low byte of each element, as one word.
FUNCTION uint LowBytes(uvec4 x) {
  return (x.x & 255u) | ((x.y & 255u) << 8) | ((x.z & 255u) << 16) | (x.w << 24);
}
