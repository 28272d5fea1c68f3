// cuComplex.h.
#pragma once
#include "math.h"
#include "vectors.h"

typedef float2 cuFloatComplex, cuComplex;
typedef double2 cuDoubleComplex;

#define __COMPLEX(Z, T, f) \
  template <class = void> __BOTH constexpr Z make_##Z(T re, T im) { return {re, im}; } \
  __LAZY T cuCreal##f(Z z) { return z.x; } \
  __LAZY T cuCimag##f(Z z) { return z.y; } \
  __LAZY T cuCabs##f(Z z) { return hypot(z.x, z.y); } \
  __LAZY Z cuConj##f(Z z) { return {z.x, -z.y}; } \
  __LAZY Z cuCadd##f(Z a, Z b) { return {a.x + b.x, a.y + b.y}; } \
  __LAZY Z cuCsub##f(Z a, Z b) { return {a.x - b.x, a.y - b.y}; } \
  __LAZY Z cuCmul##f(Z a, Z b) { return {a.x * b.x - a.y * b.y, a.x * b.y + a.y * b.x}; } \
  __LAZY Z cuCfma##f(Z a, Z b, Z c) { return cuCadd##f(cuCmul##f(a, b), c); } \
  __LAZY Z cuCdiv##f(Z a, Z b) { \
    T scale = 1 / (b.x * b.x + b.y * b.y); \
    Z product = cuCmul##f(a, cuConj##f(b)); \
    return {product.x * scale, product.y * scale}; \
  }
__COMPLEX(cuFloatComplex, float, f)
__COMPLEX(cuDoubleComplex, double, )
__LAZY cuComplex make_cuComplex(float re, float im) { return {re, im}; }
__LAZY cuDoubleComplex cuComplexFloatToDouble(cuFloatComplex z) { return {z.x, z.y}; }
__LAZY cuFloatComplex cuComplexDoubleToFloat(cuDoubleComplex z) { return {float(z.x), float(z.y)}; }
