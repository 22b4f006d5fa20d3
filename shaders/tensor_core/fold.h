// Long sums in persistent.kernel. Tensor cores truncate as they add, so after each
// FOLD_STEPS steps Fold moves their sums to ordinary totals. After the last step,
// Unfold leaves the whole of each sum in `sums`.

#if PARTS == 2
// Exact float32 folds after every step, the last too, and starts each from zero.
#define TOTALS SUMS
typedef float Total;

FUNCTION void Fold(Sum* sums, Total* totals) {
  UNROLL for (int i = 0; i < SUMS; ++i) totals[i] += sums[i];
}

FUNCTION void Unfold(Sum* sums, Total* totals) {
  UNROLL for (int i = 0; i < SUMS; ++i) sums[i] = totals[i];
}
#elif FOLD_STEPS
// A large tile has no registers for a second set of sums. So only the top 8 bits
// of each move out, as a pair of bfloat16 in a word. The exact remainder stays,
// and is too small for its truncation to matter.
#define TOTALS (SUMS / 2)
typedef uint Total;

// In PTX, since a compiler would unpack all totals at once, and spill them.
#define WITH_PAIR(instruction)                           \
  "{ .reg .b32 low, high;\n"                             \
  "shl.b32 low, %2, 16; and.b32 high, %2, 0xffff0000;\n" \
  instruction " %0, %0, low; " instruction " %1, %1, high; }\n"

FUNCTION void Unfold(Sum* sums, Total* totals) {
  UNROLL for (int i = 0; i < TOTALS; ++i) {
    asm volatile(WITH_PAIR("add.f32")
                 : "+f"(sums[2 * i]), "+f"(sums[2 * i + 1])
                 : "r"(totals[i]));
  }
}

// The conversion saturates, since an infinite total would leave NaN as its
// remainder.
FUNCTION void Fold(Sum* sums, Total* totals) {
  UNROLL for (int i = 0; i < TOTALS; ++i) {
    asm volatile(WITH_PAIR("add.f32") "cvt.rn.satfinite.bf16x2.f32 %2, %1, %0;\n"
                 WITH_PAIR("sub.f32")
                 : "+f"(sums[2 * i]), "+f"(sums[2 * i + 1]), "+r"(totals[i]));
  }
}
#endif
