// The powers of two that bring float32 values into the range of float16.

// Dividing by it brings a magnitude with these bits to at least 2^14 and below
// 2^15. For the faintest it is 2^-126, which still loses none of their bits.
FUNCTION float ScaleOf(uint peak) {
  return AS_FLOAT(max(peak & 0x7f800000u, 15u << 23) - (14u << 23));
}

FUNCTION float ReciprocalOfScale(float scale) {
  return AS_FLOAT((254u << 23) - FLOAT_BITS(scale));
}
