// The portable dialect, spelled in OpenCL C 1.2. gles.h defines the same names.
typedef float2 vec2;
typedef float4 vec4;
typedef int4 ivec4;
typedef uint2 uvec2;
typedef uint4 uvec4;

// NVIDIA's compiler is made to inline for speed, and PoCL 3 because it otherwise
// miscompiles functions that use local memory. Mesa must not be: version 25 then
// miscompiles our kernels, and its AMD compiler spills kilobytes of registers.
#if defined(__NV_CL_C_VERSION) || defined(__NVPTX__) || \
    defined(POCL_DEVICE_ADDRESS_BITS)
#define FUNCTION static inline __attribute__((always_inline))
#else
#define FUNCTION static inline
#endif
#define STRUCT(name)       \
  typedef struct name name; \
  struct name
#define ARRAY_REF(type, name, count) type* name
#define UNROLL _Pragma("unroll")
#define UNROLL_16 _Pragma("unroll 16")
#define NO_UNROLL _Pragma("unroll 1")

#define ARGUMENT(index) arguments.word[index]
// See Dispatch::backwards.
#define BACKWARDS (ARGUMENT(0) < 0)
#define GROUP_ID ((int)abs((int)get_group_id(0) + ARGUMENT(0)))
#if defined(__NV_CL_C_VERSION) || defined(__NVPTX__)
// The mask tells the compiler that it is not negative, which shortens divisions.
// With it, PoCL 3 gives wrong FFTs.
#define LOCAL_ID ((int)get_local_id(0) & 1023)
#else
#define LOCAL_ID ((int)get_local_id(0))
#endif
#define BARRIER() barrier(CLK_LOCAL_MEM_FENCE)
// Atomically raises a uint in local memory to at least `value`.
#define LOCAL_MAX(cell, value) atomic_max(&(cell), value)

#define VEC2(x, y) ((vec2)(x, y))
#define VEC4(x, y, z, w) ((vec4)(x, y, z, w))
#define UVEC2(x, y) ((uvec2)(x, y))
#define UVEC4(x, y, z, w) ((uvec4)(x, y, z, w))
#define SPLAT4(x) ((vec4)(x))

// Conversions of the value.
#define TO_INT(x) ((int)(x))
#define TO_UINT(x) ((uint)(x))
#define TO_FLOAT(x) ((float)(x))
#define TO_IVEC4(x) convert_int4(x)
#define TO_VEC4(x) convert_float4(x)

// The same bits as another type.
#define AS_FLOAT(bits) as_float(bits)
#define AS_VEC2(bits) as_float2(bits)
#define AS_VEC4(bits) as_float4(bits)
#define INT_AS_FLOAT(bits) as_float(bits)
#define FLOAT_BITS(x) as_uint(x)
#define VEC2_BITS(x) as_uint2(x)
#define VEC4_BITS(x) as_uint4(x)
#define IVEC4_BITS(x) as_uint4(x)
#define AS_IVEC4(bits) as_int4(bits)

#define ABS(x) fabs(x)
#define ROUND_EVEN(x) rint(x)
#define BIT_COUNT(word) ((int)popcount(word))
// A value that the compiler must not merge into the arithmetic around it.
#define OPAQUE4(x) (x)

// words[index] if `wanted`, and otherwise zero bits, whatever the index.
#define LOAD_IF(wanted, words, index) ((wanted) ? (words)[index] : 0u)
// a && b, for operands that are cheap and safe to evaluate.
#define BOTH(a, b) ((a) && (b))

// Write one element of an array of uint, leaving its neighbours alone.
#define STORE_16(words, index, value) \
  ((global ushort*)(words))[index] = (ushort)(value)
#define STORE_8(words, index, value) \
  ((global uchar*)(words))[index] = (uchar)(value)

// Aligned runs of two or four words in an array of uint. `run` counts runs.
#define LOAD_64(words, run) ((global const uvec2*)(words))[run]
#define LOAD_128(words, run) ((global const uvec4*)(words))[run]
#define STORE_64(words, run, value) ((global uvec2*)(words))[run] = (value)
#define STORE_128(words, run, value) ((global uvec4*)(words))[run] = (value)

// For activations: 2^x where x <= 0, and 1 / x where 1 <= x. Either may err by 2e-7
// of 1, and flush a result below 2^-126.
#if defined(__NV_CL_C_VERSION) || defined(__NVPTX__)
FUNCTION float QuickExp2(float x) {
  float y;
  asm("ex2.approx.ftz.f32 %0, %1;" : "=f"(y) : "f"(x));
  return y;
}

#define QuickExp(x) QuickExp2((x) * 1.442695041f)

FUNCTION float QuickReciprocal(float x) {
  float y;
  asm("rcp.approx.ftz.f32 %0, %1;" : "=f"(y) : "f"(x));
  return y;
}
#else
#define QuickExp2(x) exp2(x)
#define QuickExp(x) exp(x)
#define QuickReciprocal(x) (1.0f / (x))
#endif

// NVIDIA's instructions that portable kernels use where they can. The compiler's
// options have DeviceInfo::ptx_target as PTX_TARGET.
#define HAS_PTX (PTX_TARGET >= 80)
#if HAS_PTX
FUNCTION float QuickTanh(float x) {
  asm("tanh.approx.f32 %0, %0;" : "+f"(x));
  return x;
}

FUNCTION float MaxKeepingNan(float a, float b) {
  asm("max.NaN.f32 %0, %0, %1;" : "+f"(a) : "f"(b));
  return a;
}

// The same for pairs of float16.
FUNCTION uint MaxOfHalves(uint a, uint b) {
  asm("max.NaN.f16x2 %0, %0, %1;" : "+r"(a) : "r"(b));
  return a;
}

FUNCTION float ClampKeepingNan(float x, float low, float high) {
  x = MaxKeepingNan(x, low);
  asm("min.NaN.f32 %0, %0, %1;" : "+f"(x) : "f"(high));
  return x;
}

// The `value` of the lane whose number in the warp differs by the bits of `mask`.
FUNCTION float FromLane(float value, int mask) {
  asm volatile("shfl.sync.bfly.b32 %0, %0, %1, 31, -1;" : "+f"(value) : "r"(mask));
  return value;
}
#endif

// The four bytes of a word, the lowest first, each less the whole number `zero`.
#if defined(__NV_CL_C_VERSION) || defined(__NVPTX__)
// A byte that is put into the bits of 2^23 needs no conversion, which is slow.
FUNCTION vec4 BytesLess(uint word, float zero) {
  uint bits[4];
  UNROLL for (int i = 0; i < 4; ++i) {
    asm("prmt.b32 %0, %1, 0x4b000000, %2;" : "=r"(bits[i]) : "r"(word), "r"(0x7440 + i));
  }
  return AS_VEC4(UVEC4(bits[0], bits[1], bits[2], bits[3])) - (8388608.0f + zero);
}
#else
FUNCTION vec4 BytesLess(uint word, float zero) {
  return TO_VEC4(UVEC4(word, word >> 8, word >> 16, word >> 24) & 255u) - zero;
}
#endif

FUNCTION uint MultiplyHigh(uint a, uint b) {
  return (uint)(((ulong)a * b) >> 32);
}

FUNCTION vec2 UnpackHalves(uint bits) {
#ifdef POCL_DEVICE_ADDRESS_BITS
  // Its vload_half2 reads 16 bytes, and may crash if they are not aligned.
  uvec4 padded = bits;
  return vload_half8(0, (const half*)&padded).s01;
#else
  return vload_half2(0, (const half*)&bits);
#endif
}

// Rounds to nearest, ties to even.
FUNCTION uint PackHalves(vec2 pair) {
  uint bits;
#if HAS_PTX
  asm("cvt.rn.f16x2.f32 %0, %1, %2;" : "=r"(bits) : "f"(pair.y), "f"(pair.x));
#else
  vstore_half2_rte(pair, 0, (half*)&bits);
#endif
  return bits;
}
