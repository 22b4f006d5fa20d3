// Complex arithmetic on vec2, and discrete Fourier transforms of 2, 3, 4, 5, 7
// and 8 values in registers.
//
//   RADICES  Bit r is set if radix r is used. The others are not compiled.

#define MAX_RADIX 8
// A constant bound unrolls on every compiler, and the test then folds away.
#define FOR_EACH(r, count) \
  UNROLL for (int r = 0; r < MAX_RADIX; ++r) if (r < (count))

FUNCTION vec2 Times(vec2 a, vec2 b) {
  return VEC2(a.x * b.x - a.y * b.y, a.x * b.y + a.y * b.x);
}

FUNCTION vec2 TimesConjugate(vec2 a, vec2 b) {
  return VEC2(a.x * b.x + a.y * b.y, a.y * b.x - a.x * b.y);
}

FUNCTION vec2 TimesMinusI(vec2 a) { return VEC2(a.y, -a.x); }

// exp(-2 pi i k / n), for 0 <= k < n. GLSL's sin and cos may err by 5e-4, so
// this reduces to an eighth of a turn in integers and sums Taylor's series.
FUNCTION vec2 Root(int k, int n) {
  int quarters = (4 * k + n / 2) / n;
  float x =
      TO_FLOAT(4 * k - quarters * n) * (TO_FLOAT(1.5707963267948966) / TO_FLOAT(n));
#ifdef FLOAT64_CELLS
  float sine = sin(x);
  float cosine = cos(x);
#else
  float q = x * x;
  float sine = x + x * q * (-1.0f / 6.0f +
                            q * (1.0f / 120.0f +
                                 q * (-1.0f / 5040.0f + q * (1.0f / 362880.0f))));
  float cosine =
      1.0f + q * (-0.5f + q * (1.0f / 24.0f +
                               q * (-1.0f / 720.0f +
                                    q * (1.0f / 40320.0f -
                                         q * (1.0f / 3628800.0f)))));
#endif
  vec2 root = VEC2(cosine, -sine);
  if ((quarters & 1) != 0) root = TimesMinusI(root);
  return (quarters & 2) != 0 ? -root : root;
}

// v[low] = even - i odd, and v[high] = even + i odd.
#define SET_PAIR(low, high, even, odd) \
  {                                    \
    vec2 middle = even;                \
    vec2 turned = TimesMinusI(odd);    \
    v[low] = middle + turned;          \
    v[high] = middle - turned;         \
  }

FUNCTION void Butterfly2(ARRAY_REF(vec2, v, MAX_RADIX)) {
  vec2 sum = v[0] + v[1];
  v[1] = v[0] - v[1];
  v[0] = sum;
}

FUNCTION void Butterfly3(ARRAY_REF(vec2, v, MAX_RADIX)) {
  vec2 a = v[1] + v[2];
  vec2 b = v[1] - v[2];
  SET_PAIR(1, 2, v[0] - 0.5f * a, TO_FLOAT(0.8660254037844386) * b)
  v[0] += a;
}

FUNCTION void Butterfly4(ARRAY_REF(vec2, v, MAX_RADIX)) {
  vec2 even = v[0] + v[2];
  vec2 odd = v[1] + v[3];
  SET_PAIR(1, 3, v[0] - v[2], v[1] - v[3])
  v[0] = even + odd;
  v[2] = even - odd;
}

FUNCTION void Butterfly5(ARRAY_REF(vec2, v, MAX_RADIX)) {
  const float c1 = TO_FLOAT(0.3090169943749475);  // cos(2 pi / 5)
  const float c2 = TO_FLOAT(-0.8090169943749473);
  const float s1 = TO_FLOAT(0.9510565162951535);
  const float s2 = TO_FLOAT(0.5877852522924732);
  vec2 a1 = v[1] + v[4];
  vec2 a2 = v[2] + v[3];
  vec2 b1 = v[1] - v[4];
  vec2 b2 = v[2] - v[3];
  SET_PAIR(1, 4, v[0] + c1 * a1 + c2 * a2, s1 * b1 + s2 * b2)
  SET_PAIR(2, 3, v[0] + c2 * a1 + c1 * a2, s2 * b1 - s1 * b2)
  v[0] += a1 + a2;
}

FUNCTION void Butterfly7(ARRAY_REF(vec2, v, MAX_RADIX)) {
  const float c1 = TO_FLOAT(0.6234898018587336);  // cos(2 pi / 7)
  const float c2 = TO_FLOAT(-0.2225209339563143);
  const float c3 = TO_FLOAT(-0.9009688679024190);
  const float s1 = TO_FLOAT(0.7818314824680298);
  const float s2 = TO_FLOAT(0.9749279121818236);
  const float s3 = TO_FLOAT(0.4338837391175582);
  vec2 a1 = v[1] + v[6];
  vec2 a2 = v[2] + v[5];
  vec2 a3 = v[3] + v[4];
  vec2 b1 = v[1] - v[6];
  vec2 b2 = v[2] - v[5];
  vec2 b3 = v[3] - v[4];
  SET_PAIR(1, 6, v[0] + c1 * a1 + c2 * a2 + c3 * a3, s1 * b1 + s2 * b2 + s3 * b3)
  SET_PAIR(2, 5, v[0] + c2 * a1 + c3 * a2 + c1 * a3, s2 * b1 - s3 * b2 - s1 * b3)
  SET_PAIR(3, 4, v[0] + c3 * a1 + c1 * a2 + c2 * a3, s3 * b1 - s1 * b2 + s2 * b3)
  v[0] += a1 + a2 + a3;
}

FUNCTION void Butterfly8(ARRAY_REF(vec2, v, MAX_RADIX)) {
  const float c = TO_FLOAT(0.7071067811865476);
  vec2 a0 = v[0] + v[4];
  vec2 a1 = v[1] + v[5];
  vec2 a2 = v[2] + v[6];
  vec2 a3 = v[3] + v[7];
  vec2 b0 = v[0] - v[4];
  vec2 b1 = v[1] - v[5];
  vec2 b2 = v[2] - v[6];
  vec2 b3 = v[3] - v[7];
  SET_PAIR(2, 6, a0 - a2, a1 - a3)
  SET_PAIR(1, 7, b0 + c * (b1 - b3), c * (b1 + b3) + b2)
  SET_PAIR(3, 5, b0 - c * (b1 - b3), c * (b1 + b3) - b2)
  v[0] = (a0 + a2) + (a1 + a3);
  v[4] = (a0 + a2) - (a1 + a3);
}

// The forward transform of the first `radix` values, a constant. Exchanging real
// and imaginary parts before and after makes it the inverse.
FUNCTION void Butterfly(int radix, ARRAY_REF(vec2, v, MAX_RADIX)) {
#if RADICES & (1 << 2)
  if (radix == 2) Butterfly2(v);
#endif
#if RADICES & (1 << 3)
  if (radix == 3) Butterfly3(v);
#endif
#if RADICES & (1 << 4)
  if (radix == 4) Butterfly4(v);
#endif
#if RADICES & (1 << 5)
  if (radix == 5) Butterfly5(v);
#endif
#if RADICES & (1 << 7)
  if (radix == 7) Butterfly7(v);
#endif
#if RADICES & (1 << 8)
  if (radix == 8) Butterfly8(v);
#endif
}
