// The functions of NVIDIA's math library that stay calls. They are declared, never defined.
#pragma once
#include "base.h"

#define __EACH_UNARY(X) \
  X(acos) X(acosh) X(asin) X(asinh) X(atan) X(atanh) X(cbrt) X(cos) X(cosh) X(cospi) X(erf) \
  X(erfc) X(erfcinv) X(erfcx) X(erfinv) X(exp) X(exp10) X(exp2) X(expm1) X(j0) X(j1) X(lgamma) \
  X(log) X(log10) X(log1p) X(log2) X(logb) X(normcdf) X(normcdfinv) X(rcbrt) X(rsqrt) X(sin) \
  X(sinh) X(sinpi) X(sqrt) X(tan) X(tanh) X(tgamma) X(y0) X(y1) X(cyl_bessel_i0) X(cyl_bessel_i1)
#define __EACH_BINARY(X) X(atan2) X(fmod) X(hypot) X(nextafter) X(remainder) X(rhypot)
#define __EACH_FAST(X) X(cosf) X(exp10f) X(expf) X(log10f) X(log2f) X(logf) X(sinf) X(tanf)

#define __DECLARE_UNARY(op) __PURE float __nv_##op##f(float); __PURE double __nv_##op(double);
#define __DECLARE_BINARY(op) \
  __PURE float __nv_##op##f(float, float); __PURE double __nv_##op(double, double);
#define __DECLARE_FAST(op) __PURE float __nv_fast_##op(float);
__EACH_UNARY(__DECLARE_UNARY)
__EACH_BINARY(__DECLARE_BINARY)
__DECLARE_BINARY(pow)
__EACH_FAST(__DECLARE_FAST)
__PURE float __nv_fast_powf(float, float);
__PURE float __nv_fast_fdividef(float, float);

#define __WRITES extern "C" __attribute__((device, noconvergent, nothrow))
#define __DECLARE_OTHERS(T, f) \
  __PURE T __nv_powi##f(T, int); \
  __PURE T __nv_ldexp##f(T, int); \
  __PURE int __nv_ilogb##f(T); \
  __PURE T __nv_jn##f(int, T); \
  __PURE T __nv_yn##f(int, T); \
  __WRITES void __nv_sincos##f(T, T *, T *); \
  __WRITES void __nv_sincospi##f(T, T *, T *); \
  __WRITES T __nv_frexp##f(T, int *); \
  __WRITES T __nv_remquo##f(T, T, int *);
__DECLARE_OTHERS(float, f)
__DECLARE_OTHERS(double, )
