// Circular and hyperbolic functions. GLSL allows its own an error of 2^-11, so
// these are series. lib/activation.h has ExpMinusOne and LogOnePlus.

#define HALF_PI 1.570796327f

// Word i of the binary digits of 2 / pi, after a word of zeros.
FUNCTION uint TwoOverPi(int i) {
  return i == 0 ? 0u : i == 1 ? 0xa2f9836eu : i == 2 ? 0x4e441529u
       : i == 3 ? 0xfc2757d1u : i == 4 ? 0xf534ddc0u : i == 5 ? 0xdb629599u
       : 0x3c439041u;
}

// 32 of those digits, from digit `first` on.
FUNCTION uint DigitsFrom(int first) {
  int shift = first & 31;
  return (TwoOverPi(first >> 5) << shift) | ((TwoOverPi((first >> 5) + 1) >> 1) >> (31 - shift));
}

// A finite |x| as (r, n): n quarter turns, of 0 to 3, and r more radians, of at
// most pi / 4 either way. It multiplies as integers by only those digits of
// 2 / pi that matter, so it is accurate for any x.
FUNCTION vec2 QuarterTurns(float x) {
  if (ABS(x) < 0.785f) return VEC2(ABS(x), 0.0f);
  uint mantissa = (FLOAT_BITS(x) & 0x7fffffu) | 0x800000u;
  int first = TO_INT(MagnitudeBits(x) >> 23) - 120;
  // The turns' fraction, in units of 2^-64.
  uvec2 turns = Add64(
      Multiply64(UVEC2(DigitsFrom(first + 32), DigitsFrom(first)), UVEC2(mantissa, 0u)),
      UVEC2(MultiplyHigh(DigitsFrom(first + 64), mantissa), 0u));
  uint quarters = (turns.y + 0x20000000u) >> 30;
  turns.y -= quarters << 30;
  bool back = TO_INT(turns.y) < 0;
  if (back) turns = Negate64(turns);
  float rest = (TO_FLOAT(turns.y) + TO_FLOAT(turns.x) / TWO_TO_32) * (4.0f * HALF_PI / TWO_TO_32);
  return VEC2(back ? -rest : rest, TO_FLOAT(quarters));
}

// (sin x, cos x), for a finite x.
FUNCTION vec2 SinCos(float x) {
  vec2 turns = QuarterTurns(x);
  float r = turns.x;
  float q = r * r;
  vec2 y = VEC2(
      r - r * q * (1.0f / 6.0f - q * (1.0f / 120.0f - q * (1.0f / 5040.0f - q / 362880.0f))),
      1.0f - q * (0.5f - q * (1.0f / 24.0f - q * (1.0f / 720.0f - q / 40320.0f))));
  if (turns.y == 1.0f || turns.y == 3.0f) y = VEC2(y.y, -y.x);
  if (turns.y >= 2.0f) y = -y;
  return VEC2(x < 0.0f ? -y.x : y.x, y.y);
}

// The angle of the point (x, y), where neither is negative and one is positive.
FUNCTION float Angle(float x, float y) {
  float t = min(x, y) / max(x, y);
  // Two halvings of the angle leave a tangent below 0.2.
  t /= 1.0f + sqrt(1.0f + t * t);
  t /= 1.0f + sqrt(1.0f + t * t);
  float q = t * t;
  float angle = 4.0f * t * (1.0f - q * (1.0f / 3.0f - q * (0.2f - q * (1.0f / 7.0f - q / 9.0f))));
  return y > x ? HALF_PI - angle : angle;
}

// log(1 + x) for x >= 0.
FUNCTION float LogAboveOne(float x) { return x < 1.0f ? LogOnePlus(x) : log(1.0f + x); }

// Of the odd functions, for x >= 0.
FUNCTION float OddFunction(int function, float x) {
  if (function == ELEMENTWISE_ATAN) return x > 1e18f ? HALF_PI : Angle(1.0f, x);
  if (function == ELEMENTWISE_SINH) {
    if (x > 20.0f) return 0.5f * exp(0.5f * x) * exp(0.5f * x);
    float e = ExpMinusOne(-2.0f * x);
    return -0.5f * e * exp(x);
  }
  if (function == ELEMENTWISE_ASINH) {
    if (x > 1e9f) return IsFinite(x) ? log(x) + 0.693147181f : x;
    return LogAboveOne(x + x * x / (1.0f + sqrt(1.0f + x * x)));
  }
  if (x > 1.0f) return NOT_A_NUMBER;
  if (function == ELEMENTWISE_ASIN) return Angle(sqrt((1.0f - x) * (1.0f + x)), x);
  return x == 1.0f ? POSITIVE_INFINITY : 0.5f * LogAboveOne(2.0f * x / (1.0f - x));
}

FUNCTION float Trigonometry(int function, float x) {
  if (IsNan(x)) return x;
  if (function == ELEMENTWISE_SIN || function == ELEMENTWISE_COS || function == ELEMENTWISE_TAN) {
    if (!IsFinite(x)) return NOT_A_NUMBER;
    vec2 y = SinCos(x);
    return function == ELEMENTWISE_SIN ? y.x : function == ELEMENTWISE_COS ? y.y : y.x / y.y;
  }
  float size = ABS(x);
  if (function == ELEMENTWISE_COSH) {
    return size > 20.0f ? OddFunction(ELEMENTWISE_SINH, size) : 0.5f * (exp(size) + exp(-size));
  }
  if (function == ELEMENTWISE_ACOS) {
    if (size > 1.0f) return NOT_A_NUMBER;
    float angle = Angle(size, sqrt((1.0f - size) * (1.0f + size)));
    return x < 0.0f ? 2.0f * HALF_PI - angle : angle;
  }
  if (function == ELEMENTWISE_ACOSH) {
    if (x < 1.0f) return NOT_A_NUMBER;
    if (x > 1e9f) return OddFunction(ELEMENTWISE_ASINH, x);
    return LogAboveOne((x - 1.0f) + sqrt((x - 1.0f) * (x + 1.0f)));
  }
  float y = OddFunction(function, size);
  return x < 0.0f ? -y : y;
}
