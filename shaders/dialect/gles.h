// The portable dialect, spelled in GLSL ES 3.1. opencl.h says what names mean.
precision highp float;
precision highp int;

#define FUNCTION
#define STRUCT(name) struct name
#define ARRAY_REF(type, name, count) inout type name[count]
#define UNROLL
#define UNROLL_16
#define NO_UNROLL

#define CONTEXT int context
#define PASS 0
#define ARGUMENT(index) arguments[index]
#define GROUP_ID (int(gl_WorkGroupID.x) + ARGUMENT(0))
#define LOCAL_ID int(gl_LocalInvocationID.x)
#define BARRIER() barrier()  // It orders shared memory too.
#define LOCAL_MAX(cell, value) atomicMax(cell, value)

#define VEC2(x, y) vec2(x, y)
#define VEC4(x, y, z, w) vec4(x, y, z, w)
#define UVEC2(x, y) uvec2(x, y)
#define UVEC4(x, y, z, w) uvec4(x, y, z, w)
#define SPLAT4(x) vec4(x)

#define TO_INT(x) int(x)
#define TO_UINT(x) uint(x)
#define TO_FLOAT(x) float(x)
#define TO_IVEC4(x) ivec4(x)
#define TO_VEC4(x) vec4(x)

#define AS_FLOAT(bits) uintBitsToFloat(bits)
#define AS_VEC2(bits) uintBitsToFloat(bits)
#define AS_VEC4(bits) uintBitsToFloat(bits)
#define INT_AS_FLOAT(bits) intBitsToFloat(bits)
#define FLOAT_BITS(x) floatBitsToUint(x)
#define VEC2_BITS(x) floatBitsToUint(x)
#define VEC4_BITS(x) floatBitsToUint(x)
#define IVEC4_BITS(x) uvec4(x)
#define AS_IVEC4(bits) ivec4(bits)

#define ABS(x) abs(x)
#define ROUND_EVEN(x) roundEven(x)
#define BIT_COUNT(word) bitCount(word)
#define HAS_PTX 0
#define QuickExp2(x) exp2(x)
#define QuickExp(x) exp(x)
#define QuickReciprocal(x) (1.0f / (x))
// GLSL may reorder float arithmetic, and ES 3.1 has no `precise`. The first
// argument is never negative, which the compiler cannot know.
#define OPAQUE4(x) \
  uintBitsToFloat(floatBitsToUint(x) ^ uint(ARGUMENT(0) >> 31))

// NVIDIA's GLSL compiler keeps each branch, and so waits for each load in one.
#define LOAD_IF(wanted, words, index) \
  (words[(index) & -int(wanted)] & uint(-int(wanted)))
#define BOTH(a, b) all(bvec2(a, b))

// Storage has whole words only. These atomics touch disjoint bits, so the
// result does not depend on their order. Aligned shapes never come here.
#define STORE_BITS(words, word, shift, mask, value)   \
  {                                                   \
    atomicAnd(words[word], ~((mask) << (shift)));     \
    atomicOr(words[word], ((value) & (mask)) << (shift)); \
  }
#define STORE_16(words, index, value) \
  STORE_BITS(words, (index) >> 1, ((index) & 1) * 16, 0xffffu, value)
#define STORE_8(words, index, value) \
  STORE_BITS(words, (index) >> 2, ((index) & 3) * 8, 0xffu, value)

#define LOAD_64(words, run) uvec2(words[(run) * 2], words[(run) * 2 + 1])
#define LOAD_128(words, run) \
  uvec4(LOAD_64(words, (run) * 2), LOAD_64(words, (run) * 2 + 1))
#define STORE_64(words, run, value)   \
  {                                   \
    words[(run) * 2] = (value).x;     \
    words[(run) * 2 + 1] = (value).y; \
  }
#define STORE_128(words, run, value)            \
  {                                             \
    STORE_64(words, (run) * 2, (value).xy)      \
    STORE_64(words, (run) * 2 + 1, (value).zw)  \
  }

vec4 BytesLess(uint word, float zero) {
  return vec4(uvec4(word, word >> 8, word >> 16, word >> 24) & 255u) - zero;
}

uint MultiplyHigh(uint a, uint b) {
  uint high;
  uint low;
  umulExtended(a, b, high, low);
  return high;
}

vec2 UnpackHalves(uint bits) { return unpackHalf2x16(bits); }

// packHalf2x16 may truncate, and saturate where it should overflow. This has no
// branch, since NVIDIA's compiler would keep them.
uint PackHalves(vec2 pair) {
  uvec2 bits = floatBitsToUint(pair);
  uvec2 size = bits & 0x7fffffffu;
  uvec2 normal = min((size - 0x37fff001u + ((size >> 13) & 1u)) >> 13, 0x7c00u);
  uvec2 small = uvec2(roundEven(abs(pair) * 16777216.0));
  uvec2 rounded = mix(normal, small, lessThan(size, uvec2(0x38800000u)));
  rounded = mix(rounded, uvec2(0x7e00u), greaterThan(size, uvec2(0x7f800000u)));
  rounded |= (bits >> 16) & 0x8000u;
  return rounded.x | (rounded.y << 16);
}
