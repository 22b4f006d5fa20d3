// NVIDIA's instructions for words of four 8-bit elements of TYPE, from compute
// capability 7.5 on. Kernels without this file use portable forms.
#define PTX_BYTES

#if TYPE == INT8
#define PACK_PAIR "cvt.pack.sat.s8.s32.b32 "
#define DOT_BYTES "dp4a.s32.s32 "
#else
#define PACK_PAIR "cvt.pack.sat.u8.s32.b32 "
#define DOT_BYTES "dp4a.u32.s32 "
#endif

// Rounds and saturates. The assembler makes one instruction of each pair.
FUNCTION uint PackSaturated(vec4 y) {
  uint word;
  asm("{ .reg .s32 x, y, z, w; .reg .b32 high;\n"
      "cvt.rni.s32.f32 x, %1; cvt.rni.s32.f32 y, %2;\n"
      "cvt.rni.s32.f32 z, %3; cvt.rni.s32.f32 w, %4;\n"
      PACK_PAIR "high, w, z, 0;\n" PACK_PAIR "%0, y, x, high; }"
      : "=r"(word)
      : "f"(y.x), "f"(y.y), "f"(y.z), "f"(y.w));
  return word;
}

// Adds the products of four elements and four int8 weights.
FUNCTION int DotBytes(uint x, uint w, int sum) {
  asm(DOT_BYTES "%0, %1, %2, %0;" : "+r"(sum) : "r"(x), "r"(w));
  return sum;
}

// Each hex digit of `choice` picks one of the eight bytes of `low` and `high`.
FUNCTION uint PickBytes(uint low, uint high, uint choice) {
  asm("prmt.b32 %0, %0, %1, %2;" : "+r"(low) : "r"(high), "r"(choice));
  return low;
}

// Word i gets byte i of each word.
FUNCTION uvec4 TransposeBytes(uvec4 x) {
  uint low_xy = PickBytes(x.x, x.y, 0x5140);
  uint low_zw = PickBytes(x.z, x.w, 0x5140);
  uint high_xy = PickBytes(x.x, x.y, 0x7362);
  uint high_zw = PickBytes(x.z, x.w, 0x7362);
  return UVEC4(PickBytes(low_xy, low_zw, 0x5410), PickBytes(low_xy, low_zw, 0x7632),
               PickBytes(high_xy, high_zw, 0x5410), PickBytes(high_xy, high_zw, 0x7632));
}
