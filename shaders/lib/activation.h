// The activations of a layer. The host turns ReLU and its
// bounded form into a clamp, so that they share a kernel. GLSL has no expm1,
// log1p or erf, and its tanh may overflow: hence the formulas.

// exp(x) - 1, for x <= 0.
FUNCTION float ExpMinusOne(float x) {
  float series =
      x + x * x * (1.0f / 2.0f +
                   x * (1.0f / 6.0f +
                        x * (1.0f / 24.0f +
                             x * (1.0f / 120.0f + x * (1.0f / 720.0f)))));
  return x > -0.25f ? series : exp(x) - 1.0f;
}

// log(1 + e), for 0 <= e <= 1, as 2 atanh(e / (2 + e)).
FUNCTION float LogOnePlus(float e) {
  float s = e / (2.0f + e);
  float q = s * s;
  return 2.0f * s *
         (1.0f +
          q * (1.0f / 3.0f +
               q * (1.0f / 5.0f +
                    q * (1.0f / 7.0f +
                         q * (1.0f / 9.0f +
                              q * (1.0f / 11.0f + q * (1.0f / 13.0f)))))));
}

FUNCTION float Sigmoid(float x) {
  float e = QuickExp(-ABS(x));
  return (x < 0.0f ? e : 1.0f) * QuickReciprocal(1.0f + e);
}

// Swish for a result in float16. With NVIDIA's tanh it takes one slow instruction, not
// two, and on an H100 it errs by at most 1e-5 / alpha.
FUNCTION float HalfSwish(float x, float alpha) {
#if HAS_PTX
  return fma(0.5f * x, QuickTanh(0.5f * alpha * x), 0.5f * x);
#else
  return x * Sigmoid(alpha * x);
#endif
}

// The normal distribution function, from formula 7.1.26 of Abramowitz and
// Stegun, which errs by at most 1.5e-7 on erf. Its coefficients are halved.
FUNCTION float NormalCdf(float x) {
  float t = QuickReciprocal(1.0f + 0.2316419f * ABS(x));
  float tail = QuickExp(-0.5f * x * x) * t *
               (0.127414796f +
                t * (-0.142248368f +
                     t * (0.7107068705f +
                          t * (-0.7265760135f + t * 0.5307027145f))));
  return x < 0.0f ? tail : 1.0f - tail;
}

// GELU for a result in float16, in half the instructions. The polynomial is a minimax
// fit to the binary logarithm of the normal distribution's tail. The result errs by at
// most a fifth of float16's rounding error, or by 3e-8 |x|.
FUNCTION float HalfGelu(float x) {
  float a = ABS(x);
  float tail = QuickExp2(
      -1.00012059f +
      a * (-1.14917658f +
           a * (-0.464120242f +
                a * (-0.0482374205f + a * (0.00582728138f + a * -0.000320506854f)))));
  return 0.5f * x + a * (0.5f - tail);
}

FUNCTION float Activate(CONTEXT, float x) {
#if ACTIVATION == ACTIVATION_IDENTITY
  return x;
#elif ACTIVATION == ACTIVATION_CLAMP && HAS_PTX
  return ClampKeepingNan(x, ALPHA, BETA);
#else
#if ACTIVATION == ACTIVATION_LINEAR
  float y = ALPHA * x + BETA;
#elif ACTIVATION == ACTIVATION_CLAMP
  float y = min(max(x, ALPHA), BETA);
#elif ACTIVATION == ACTIVATION_LEAKY_RELU
  float y = x < 0.0f ? ALPHA * x : x;
#elif ACTIVATION == ACTIVATION_ELU
  float y = x < 0.0f ? ALPHA * ExpMinusOne(x) : x;
#elif ACTIVATION == ACTIVATION_SOFTPLUS
  float y = max(x, 0.0f) + LogOnePlus(exp(-ABS(x)));
#elif ACTIVATION == ACTIVATION_SIGMOID
  float y = Sigmoid(x);
#elif ACTIVATION == ACTIVATION_TANH
  float e = ExpMinusOne(-2.0f * ABS(BETA * x));
  float y = (BETA * x < 0.0f ? ALPHA : -ALPHA) * e / (2.0f + e);
#elif ACTIVATION == ACTIVATION_HARD_SWISH
  float y = x * (min(max(x + 3.0f, 0.0f), 6.0f) * (1.0f / 6.0f));
#elif ACTIVATION == ACTIVATION_SWISH
  float y = TYPE == FLOAT16 ? HalfSwish(x, ALPHA) : x * Sigmoid(ALPHA * x);
#elif ACTIVATION == ACTIVATION_GELU
  float y = TYPE == FLOAT16 ? HalfGelu(x) : x * NormalCdf(x);
#elif ACTIVATION == ACTIVATION_ABS
  float y = ABS(x);
#elif ACTIVATION == ACTIVATION_SQUARE
  float y = x * x;
#elif ACTIVATION == ACTIVATION_SQRT
  float y = x < 0.0f ? AS_FLOAT(0x7fc00000u) : sqrt(x);
#endif
  // A product with x has kept a NaN already.
  bool keeps_nan = ACTIVATION == ACTIVATION_HARD_SWISH ||
                   ACTIVATION == ACTIVATION_SWISH || ACTIVATION == ACTIVATION_GELU;
  return TYPE < INT8 && !keeps_nan && IsNan(x) ? x : y;
#endif
}

FUNCTION vec4 Activate4(CONTEXT, vec4 x) {
  return VEC4(Activate(PASS, x.x), Activate(PASS, x.y), Activate(PASS, x.z),
              Activate(PASS, x.w));
}
