// Reads an element of any type as a Real. It follows ops/tensor.h and real.h.

#if REAL == FLOAT32
// Rounds a float64, given as its words. What float32 holds only as a subnormal
// number becomes 0.
FUNCTION float Narrowed(uint low, uint high) {
  int exponent = TO_INT((high >> 20) & 0x7ffu) - 896;
  uint fraction = ((high & 0xfffffu) << 3) | (low >> 29);
  uint up = ((low & 0x1fffffffu) + 0x0fffffffu + (fraction & 1u)) >> 29;
  uint size = ((TO_UINT(exponent) << 23) | fraction) + up;
  if (exponent <= 0) size = 0u;
  if (exponent >= 255) size = 0x7f800000u;
  if (exponent == 1151 && (fraction | low) != 0u) size = 0x7fc00000u;
  return AS_FLOAT(size | (high & 0x80000000u));
}

FUNCTION Real ToReal(uint word, uint next, int index, int type) {
  return type == FLOAT64 ? Narrowed(word, next) : ValueOf(word, next, index, type);
}
#else
// For an integer type.
FUNCTION long IntegerOf(uint word, uint next, int index, int type) {
  int spare = 64 - (8 << SizeShift(type));
  ulong top = upsample(next, word >> (((index << SizeShift(type)) & 3) * 8)) << spare;
  return ((SIGNED_TYPES >> type) & 1) != 0 ? (long)top >> spare : (long)(top >> spare);
}

FUNCTION Real ToReal(uint word, uint next, int index, int type) {
#if REAL == FLOAT64
  if (type == FLOAT64) return as_double(upsample(next, word));
  if (type == FLOAT32 || type == FLOAT16) return Decode(word, index, type);
  if (type == UINT64) return TO_REAL(upsample(next, word));
#endif
  return TO_REAL(IntegerOf(word, next, index, type));
}
#endif

// Defines Name(PASS, type, index) as `convert` of the element's words.
#define DEFINE_ELEMENT(Result, Name, words, convert)                      \
  FUNCTION Result Name(CONTEXT, int type, int index) {                    \
    int word = (index << SizeShift(type)) >> 2;                           \
    uint next = 0u;                                                       \
    if (SizeShift(type) == 3) next = words[word + 1];                     \
    return convert(words[word], next, index, type);                       \
  }
