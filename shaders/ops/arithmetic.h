// Arithmetic on the elements of ops/elements.h. Integers wrap.

FUNCTION bool IsZero(uvec2 x) { return (x.x | x.y) == 0u; }
FUNCTION bool IsNegative(uvec2 x, int type) { return IsSigned(type) && TO_INT(x.y) < 0; }
FUNCTION uvec2 Negate64(uvec2 x) { return Add64(UVEC2(~x.x, ~x.y), UVEC2(1u, 0u)); }

FUNCTION uvec2 Multiply64(uvec2 x, uvec2 y) {
  return UVEC2(x.x * y.x, MultiplyHigh(x.x, y.x) + x.x * y.y + x.y * y.x);
}

FUNCTION bool IsBelow64(uvec2 x, uvec2 y) { return x.y == y.y ? x.x < y.x : x.y < y.y; }

// An unsigned number that sorts as the element does. The two zeros are equal,
// and so are all NaNs, which are the largest.
FUNCTION uvec2 SortKey(uvec2 x, int type) {
  if (!IsReal(type)) return UVEC2(x.x, IsSigned(type) ? x.y ^ 0x80000000u : x.y);
  uint size = x.x & 0x7fffffffu;
  if (size > 0x7f800000u) return UVEC2(0xffffffffu, 0u);
  return UVEC2(size == x.x ? 0x80000000u + size : 0x80000000u - size, 0u);
}

// `function` is ELEMENTWISE_ADD, _MULTIPLY, _MINIMUM or _MAXIMUM.
FUNCTION uvec2 Combine(int function, int type, uvec2 x, uvec2 y) {
  if (IsReal(type)) {
    float u = AS_FLOAT(x.x);
    float v = AS_FLOAT(y.x);
    if (function == ELEMENTWISE_ADD) return OfFloat(u + v);
    if (function == ELEMENTWISE_MULTIPLY) return OfFloat(u * v);
    return OfFloat(function == ELEMENTWISE_MINIMUM ? Smaller(u, v) : Larger(u, v));
  }
  if (function == ELEMENTWISE_ADD) return Add64(x, y);
  if (function == ELEMENTWISE_MULTIPLY) return Multiply64(x, y);
  bool below = IsBelow64(SortKey(x, type), SortKey(y, type));
  if (below == (function == ELEMENTWISE_MINIMUM)) return x;
  return y;
}
