// The type that a filter computes in: REAL is FLOAT32, FLOAT64 or INT64. The last
// two exist only in OpenCL. Integers are unsigned here, so that sums wrap around.

#if REAL == FLOAT32
#define Real float
#define TO_REAL(x) TO_FLOAT(x)
#define READ(words, index) AS_FLOAT(words[index])
#define WRITE(words, index, value) words[index] = FLOAT_BITS(value)
// A number that the host passes as two words.
#define REAL_OF(low, high) INT_AS_FLOAT(low)
#define REAL_IS_NAN(x) IsNan(x)
#define REAL_IS_FINITE(x) IsFinite(x)
#else
#pragma OPENCL EXTENSION cl_khr_fp64 : enable
#if REAL == FLOAT64
#define Real double
#define AS_REAL(bits) as_double(bits)
#define REAL_IS_NAN(x) isnan(x)
#define REAL_IS_FINITE(x) isfinite(x)
#else
#define Real ulong
#define AS_REAL(bits) as_ulong(bits)
#define REAL_IS_NAN(x) false
#define REAL_IS_FINITE(x) true
#endif
#define TO_REAL(x) ((Real)(x))
#define READ(words, index) AS_REAL(LOAD_64(words, index))
#define WRITE(words, index, value) STORE_64(words, index, as_uint2(value))
#define REAL_OF(low, high) AS_REAL((int2)(low, high))
#endif
