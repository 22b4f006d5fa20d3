// NVIDIA instructions that OpenCL C reaches only as inline PTX. Local memory is
// named by its 32-bit shared address.

#define WARP (LOCAL_ID / 32)
#define LANE (LOCAL_ID % 32)

// WARP, in a form that the assembler knows to be the same in a whole warp. What
// follows from it can then stay in uniform registers.
FUNCTION int UniformWarp(void) {
  int warp;
  asm("shfl.sync.idx.b32 %0, %1, 0, 31, -1;" : "=r"(warp) : "r"(WARP));
  return warp;
}

// A bit for each lane of the warp.
FUNCTION uint Ballot(bool vote) {
  uint votes;
  asm volatile(
      "{ .reg .pred vote; setp.ne.b32 vote, %1, 0;\n"
      "vote.sync.ballot.b32 %0, vote, -1; }"
      : "=r"(votes)
      : "r"((int)vote));
  return votes;
}

// A barrier for one warp, and for all kinds of memory.
FUNCTION void SyncWarp(void) { asm volatile("bar.warp.sync -1;" : : : "memory"); }

// Barriers among `count` work items, for all kinds of memory. BARRIER() is number
// 0. Those that only arrive count too, but do not wait.
#define NAMED_BARRIER(number, count) \
  asm volatile("bar.sync %0, %1;" : : "n"(number), "n"(count) : "memory")
#define ARRIVE_AT_BARRIER(number, count) \
  asm volatile("bar.arrive %0, %1;" : : "n"(number), "n"(count) : "memory")

// In a megakernel, a step starts before the earlier ones have ended. Until here it
// may read only its weights. Every warp must come here once. A kernel without this
// waits at its start.
#define AWAIT_INPUTS() asm volatile("//await" : : : "memory")
// In its place, for a warp that touches no tensor. That must not be the last warp.
#define IGNORE_INPUTS() asm volatile("//ignore" : : : "memory")

FUNCTION uint SharedAddress(local const void* pointer) {
  return (uint)(size_t)pointer;
}

// Starts to copy 16 bytes past the L1 cache.
FUNCTION void CopyAsync(uint to, global const uchar* from) {
  asm volatile("cp.async.cg.shared.global [%0], [%1], 16;"
               :
               : "r"(to), "l"(from)
               : "memory");
}

FUNCTION void CopyAsyncIf(bool wanted, uint to, global const uchar* from) {
  asm volatile(
      "{ .reg .pred wanted; setp.ne.b32 wanted, %0, 0;\n"
      "@wanted cp.async.cg.shared.global [%1], [%2], 16; }"
      :
      : "r"((int)wanted), "r"(to), "l"(from)
      : "memory");
}

// CopyAsync if `real`. Otherwise it writes `padding`, which is 0 for floats.
FUNCTION void CopyOrPadAsync(uint to, global const uchar* from, bool real,
                             uint padding) {
#if TYPE >= INT8
  asm volatile(
      "{ .reg .pred real; setp.ne.b32 real, %2, 0;\n"
      "@real cp.async.cg.shared.global [%0], [%1], 16;\n"
      "@!real st.shared.v4.b32 [%0], {%3,%3,%3,%3}; }"
      :
      : "r"(to), "l"(from), "r"((int)real), "r"(padding)
      : "memory");
#else
  asm volatile("cp.async.cg.shared.global [%0], [%1], 16, %2;"
               :
               : "r"(to), "l"(from), "r"(real ? 16 : 0)
               : "memory");
#endif
}

#define COMMIT_COPIES() asm volatile("cp.async.commit_group;" : : : "memory")
// Until at most `groups` of this work item's commits are unfinished.
#define AWAIT_COPIES(groups) \
  asm volatile("cp.async.wait_group %0;" : : "n"(groups) : "memory")

// Four 8 x 16-byte matrices. Lanes 8i to 8i + 7 name the rows of matrix i, and
// lane l receives word l % 4 of row l / 4 of each.
FUNCTION uvec4 LoadMatrices(uint row) {
  uint a, b, c, d;
  asm volatile("ldmatrix.sync.aligned.m8n8.x4.shared.b16 {%0,%1,%2,%3}, [%4];"
               : "=r"(a), "=r"(b), "=r"(c), "=r"(d)
               : "r"(row)
               : "memory");
  return UVEC4(a, b, c, d);
}

// Reads what another work group of this dispatch wrote.
FUNCTION uvec4 LoadCoherent(global const uvec4* from) {
  uint a, b, c, d;
  asm volatile("ld.global.cg.v4.b32 {%0,%1,%2,%3}, [%4];"
               : "=r"(a), "=r"(b), "=r"(c), "=r"(d)
               : "l"(from)
               : "memory");
  return UVEC4(a, b, c, d);
}

// Counts an arrival, and returns those before it. The last of `count` leaves 0.
// Writes before it are visible to whoever reads after a later arrival.
FUNCTION uint Arrive(global uint* counter, uint count) {
  uint before;
  asm volatile("atom.acq_rel.gpu.global.inc.u32 %0, [%1], %2;"
               : "=r"(before)
               : "l"(counter), "r"(count - 1)
               : "memory");
  return before;
}

FUNCTION void Prefetch(global const void* address) {
  asm volatile("prefetch.global.L1 [%0];" : : "l"(address));
}

// Loads that the compiler does not put off until their words are needed.
FUNCTION uvec2 Load64Now(global const void* from) {
  uint a, b;
  asm volatile("ld.global.v2.b32 {%0,%1}, [%2];" : "=r"(a), "=r"(b) : "l"(from));
  return UVEC2(a, b);
}

FUNCTION uvec4 Load128Now(global const void* from) {
  uint a, b, c, d;
  asm volatile("ld.global.v4.b32 {%0,%1,%2,%3}, [%4];"
               : "=r"(a), "=r"(b), "=r"(c), "=r"(d)
               : "l"(from));
  return UVEC4(a, b, c, d);
}

// The same, for words that are not worth a place in the cache.
FUNCTION uvec4 Load128Once(global const void* from) {
  uint a, b, c, d;
  asm volatile("ld.global.L1::no_allocate.v4.b32 {%0,%1,%2,%3}, [%4];"
               : "=r"(a), "=r"(b), "=r"(c), "=r"(d)
               : "l"(from));
  return UVEC4(a, b, c, d);
}

// Stores that need no branch.
FUNCTION void Store64If(bool wanted, global void* to, uvec2 words) {
  asm volatile(
      "{ .reg .pred wanted; setp.ne.b32 wanted, %0, 0;\n"
      "@wanted st.global.v2.b32 [%1], {%2,%3}; }"
      :
      : "r"((int)wanted), "l"(to), "r"(words.x), "r"(words.y));
}

FUNCTION void Store128If(bool wanted, global void* to, uvec4 words) {
  asm volatile(
      "{ .reg .pred wanted; setp.ne.b32 wanted, %0, 0;\n"
      "@wanted st.global.v4.b32 [%1], {%2,%3,%4,%5}; }"
      :
      : "r"((int)wanted), "l"(to), "r"(words.x), "r"(words.y), "r"(words.z),
        "r"(words.w));
}

FUNCTION uvec2 HalvesOf(vec4 y) { return UVEC2(PackHalves(y.xy), PackHalves(y.zw)); }

// As UnpackHalves, in registers.
FUNCTION vec2 FloatsOf(uint halves) {
  float x, y;
  asm("{ .reg .b16 x, y; mov.b32 {x, y}, %2;\n"
      "cvt.f32.f16 %0, x; cvt.f32.f16 %1, y; }"
      : "=f"(x), "=f"(y)
      : "r"(halves));
  return VEC2(x, y);
}

// ClampKeepingNan, for a pair of float16. `bounds` has a pair of each bound.
FUNCTION uint ClampHalves(uint pair, uvec2 bounds) {
  asm("max.NaN.f16x2 %0, %0, %1; min.NaN.f16x2 %0, %0, %2;"
      : "+r"(pair)
      : "r"(bounds.x), "r"(bounds.y));
  return pair;
}

#define OPERAND_TYPE (SCALED ? FLOAT16 : TYPE)

// One multiplication takes 32 bytes of the reduction, whatever the type.
#if OPERAND_TYPE == FLOAT32
#define MMA_DEPTH "k8"
#define MMA_OPERANDS ".tf32.tf32"
#elif OPERAND_TYPE == FLOAT16
#define MMA_DEPTH "k16"
#define MMA_OPERANDS ".f16.f16"
#else
#define MMA_DEPTH "k32"
#if TYPE == INT8
#define INPUT_OPERAND ".s8"
#else
#define INPUT_OPERAND ".u8"
#endif
#if WEIGHT_TYPE == INT8
#define MMA_OPERANDS INPUT_OPERAND ".s8"
#else
#define MMA_OPERANDS INPUT_OPERAND ".u8"
#endif
#endif

#if TYPE >= INT8
typedef int Sum;
#define MMA_SUM ".s32"
#define SUM_OPERAND(x) "+r"(x)
#else
typedef float Sum;
#define MMA_SUM ".f32"
#define SUM_OPERAND(x) "+f"(x)
#endif
#define SUM_OPERANDS_4(d, i)                                       \
  SUM_OPERAND(d[i]), SUM_OPERAND(d[i + 1]), SUM_OPERAND(d[i + 2]), \
      SUM_OPERAND(d[i + 3])

// d (16 x 8) += a (16 rows) x b (8 columns), for a warp. Lane l holds columns
// 2 (l % 4) and the next, of row l / 4 in d[0, 1] and of 8 rows on in d[2, 3].
FUNCTION void Mma(Sum* d, uvec4 a, uvec2 b) {
  asm("mma.sync.aligned.m16n8" MMA_DEPTH ".row.col" MMA_SUM MMA_OPERANDS MMA_SUM
      " {%0,%1,%2,%3}, {%4,%5,%6,%7}, {%8,%9}, {%0,%1,%2,%3};"
      : SUM_OPERANDS_4(d, 0)
      : "r"(a.x), "r"(a.y), "r"(a.z), "r"(a.w), "r"(b.x), "r"(b.y));
}

// float32 on tensor cores, which read the top 19 bits of an operand. With high
// and low parts, x w = x w_high + x w_low + x_low w_high, to 2^-21. An infinite
// x joins the first product only, where it acts as it should: in the others it
// would make a NaN.
STRUCT(Parts) {
  uvec4 finite;
  uvec4 low;
};

FUNCTION Parts PartsOf(uvec4 bits) {
  vec4 x = AS_VEC4(bits);
  Parts parts;
  parts.finite = VEC4_BITS(select(x, SPLAT4(0.0f), fabs(x) == INFINITY));
  parts.low =
      VEC4_BITS(AS_VEC4(parts.finite) - AS_VEC4(parts.finite & 0xffffe000u));
  return parts;
}

// For fast_math. Left to the tensor core, it would be truncated.
FUNCTION uint RoundToTf32(uint bits) {
  uint rounded;
  asm("cvt.rna.tf32.f32 %0, %1;" : "=r"(rounded) : "f"(AS_FLOAT(bits)));
  return rounded;
}

FUNCTION uvec4 RoundedToTf32(uvec4 bits) {
  return UVEC4(RoundToTf32(bits.x), RoundToTf32(bits.y), RoundToTf32(bits.z),
               RoundToTf32(bits.w));
}
