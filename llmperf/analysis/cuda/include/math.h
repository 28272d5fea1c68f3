// The math library. What is one instruction on a GPU becomes plain IR; the rest, libdevice calls.
#pragma once
#include "core.h"
#include "libdevice.h"

// As in C++: f(float) stays single, while integers and mixed arguments become double.
#define __UNARY(R, op, single, twice) \
  __LAZY R(float) op##f(float x) { return single(x); } \
  __LAZY R(float) op(float x) { return single(x); } \
  __LAZY R(double) op(double x) { return twice(x); } \
  template <class T, __IF(__is_integral(T))> __INLINE R(double) op(T x) { return twice(double(x)); }
#define __MIXED(A, B) \
  __IF(__is_arithmetic(A) && __is_arithmetic(B) && (!__is_same(A, B) || __is_integral(A)))
#define __BINARY(op, single, twice) \
  __LAZY float op##f(float x, float y) { return single(x, y); } \
  __LAZY float op(float x, float y) { return single(x, y); } \
  __LAZY double op(double x, double y) { return twice(x, y); } \
  template <class A, class B, __MIXED(A, B)> \
  __INLINE double op(A x, B y) { return twice(double(x), double(y)); }
#define __SAME(T) T
#define __INT(T) int
#define __LONG(T) long
#define __LONG_LONG(T) long long
#define __BOOL(T) bool

#define __CALL_UNARY(op) __UNARY(__SAME, op, __nv_##op##f, __nv_##op)
#define __CALL_BINARY(op) __BINARY(op, __nv_##op##f, __nv_##op)
#define __CALL_FAST(op) __LAZY float __##op(float x) { return __nv_fast_##op(x); }
__EACH_UNARY(__CALL_UNARY)
__EACH_BINARY(__CALL_BINARY)
__EACH_FAST(__CALL_FAST)
__UNARY(__INT, ilogb, __nv_ilogbf, __nv_ilogb)

#define __PLAIN(R, op, as) __UNARY(R, op, __builtin_##as##f, __builtin_##as)
__PLAIN(__SAME, fabs, fabs)
__PLAIN(__SAME, floor, floor)
__PLAIN(__SAME, ceil, ceil)
__PLAIN(__SAME, trunc, trunc)
__PLAIN(__SAME, round, round)
__PLAIN(__SAME, rint, rint)
__PLAIN(__SAME, nearbyint, rint)
__PLAIN(__LONG, lround, round)
__PLAIN(__LONG, lrint, rint)
__PLAIN(__LONG_LONG, llround, round)
__PLAIN(__LONG_LONG, llrint, rint)
__BINARY(fmin, __builtin_fminf, __builtin_fmin)
__BINARY(fmax, __builtin_fmaxf, __builtin_fmax)
__BINARY(copysign, __builtin_copysignf, __builtin_copysign)
#define __EXCESS(x, y) (x > y ? x - y : 0)
__BINARY(fdim, __EXCESS, __EXCESS)
#define __TEST(op) \
  __UNARY(__BOOL, op, __builtin_##op, __builtin_##op) \
  __LAZY int __##op##f(float x) { return __builtin_##op(x); } \
  __LAZY int __##op(double x) { return __builtin_##op(x); }
__TEST(isnan)
__TEST(isinf)
__TEST(isfinite)
__TEST(signbit)
__LAZY int __finitef(float x) { return __builtin_isfinite(x); }
__LAZY int __finite(double x) { return __builtin_isfinite(x); }

#define __IS(y, n) (__builtin_constant_p(y) && y == n)
#define __POWER(call, x, y) (__IS(y, 2) ? x * x : __IS(y, 1) ? x : call(x, y))
#define __POWF(x, y) __POWER(__nv_powf, x, y)
#define __POW(x, y) __POWER(__nv_pow, x, y)
__BINARY(pow, __POWF, __POW)

#define __OTHERS(T, f, suffix) \
  __LAZY T fma##suffix(T x, T y, T z) { return __builtin_fma##f(x, y, z); } \
  __LAZY T powi##suffix(T x, int n) { return __POWER(__nv_powi##f, x, n); } \
  __LAZY T ldexp##suffix(T x, int n) { return __nv_ldexp##f(x, n); } \
  __LAZY T scalbn##suffix(T x, int n) { return __nv_ldexp##f(x, n); } \
  __LAZY T scalbln##suffix(T x, long n) { return __nv_ldexp##f(x, n); } \
  __LAZY T jn##suffix(int n, T x) { return __nv_jn##f(n, x); } \
  __LAZY T yn##suffix(int n, T x) { return __nv_yn##f(n, x); } \
  __LAZY void sincos##suffix(T x, T *s, T *c) { __nv_sincos##f(x, s, c); } \
  __LAZY void sincospi##suffix(T x, T *s, T *c) { __nv_sincospi##f(x, s, c); } \
  __LAZY T frexp##suffix(T x, int *n) { return __nv_frexp##f(x, n); } \
  __LAZY T remquo##suffix(T x, T y, int *n) { return __nv_remquo##f(x, y, n); } \
  __LAZY T modf##suffix(T x, T *whole) { return x - (*whole = trunc(x)); } \
  __LAZY T norm3d##suffix(T x, T y, T z) { return sqrt(x * x + y * y + z * z); } \
  __LAZY T rnorm3d##suffix(T x, T y, T z) { return rsqrt(x * x + y * y + z * z); } \
  __LAZY T norm4d##suffix(T x, T y, T z, T w) { return sqrt(x * x + y * y + z * z + w * w); } \
  __LAZY T rnorm4d##suffix(T x, T y, T z, T w) { return rsqrt(x * x + y * y + z * z + w * w); } \
  __LAZY T fdivide##suffix(T x, T y) { return x / y; }
__OTHERS(float, f, f)
__OTHERS(float, f, )
__OTHERS(double, , )
template <class A, class B, class C, __IF(__is_arithmetic(A) && __is_arithmetic(B) &&
          __is_arithmetic(C) && !(__is_same(A, B) && __is_same(B, C)))>
__INLINE double fma(A x, B y, C z) { return __builtin_fma(x, y, z); }
__LAZY float pow(float x, int n) { return powi(x, n); }
__LAZY double pow(double x, int n) { return powi(x, n); }
__LAZY float nanf(const char *) { return __builtin_nanf(""); }
__LAZY double nan(const char *) { return __builtin_nan(""); }

__LAZY float __powf(float x, float y) { return __nv_fast_powf(x, y); }
__LAZY float __fdividef(float x, float y) { return __nv_fast_fdividef(x, y); }
__LAZY void __sincosf(float x, float *s, float *c) { *s = __sinf(x), *c = __cosf(x); }
__LAZY float __saturatef(float x) { return fminf(fmaxf(x, 0), 1); }
__LAZY float saturate(float x) { return __saturatef(x); }
__LAZY float __frsqrt_rn(float x) { return rsqrtf(x); }

// The rounding mode changes the last bit of a result, and not its cost.
#define __ROUNDED(T, f, mode) \
  __LAZY T __##f##add_##mode(T x, T y) { return x + y; } \
  __LAZY T __##f##sub_##mode(T x, T y) { return x - y; } \
  __LAZY T __##f##mul_##mode(T x, T y) { return x * y; } \
  __LAZY T __##f##div_##mode(T x, T y) { return x / y; } \
  __LAZY T __##f##rcp_##mode(T x) { return 1 / x; } \
  __LAZY T __##f##sqrt_##mode(T x) { return sqrt(x); }
#define __MODE(mode) \
  __ROUNDED(float, f, mode) __ROUNDED(double, d, mode) \
  __LAZY float __fmaf_##mode(float x, float y, float z) { return fmaf(x, y, z); } \
  __LAZY double __fma_##mode(double x, double y, double z) { return fma(x, y, z); }
__MODE(rn) __MODE(rz) __MODE(ru) __MODE(rd)

#define __ORDER(T, prefix) \
  template <class = void> \
  __BOTH T prefix##min(T x, T y) { return __builtin_elementwise_min(x, y); } \
  template <class = void> __BOTH T prefix##max(T x, T y) { return __builtin_elementwise_max(x, y); }
__ORDER(int, ) __ORDER(long, ) __ORDER(long long, )
__ORDER(unsigned, ) __ORDER(unsigned long, ) __ORDER(unsigned long long, )
__ORDER(unsigned, u) __ORDER(long long, ll) __ORDER(unsigned long long, ull)
#define __EXTREME(op) \
  __LAZY float op(float x, float y) { return f##op(x, y); } \
  __LAZY double op(double x, double y) { return f##op(x, y); } \
  template <class A, class B, __IF(__is_arithmetic(A) && __is_arithmetic(B) && !__is_same(A, B))> \
  __INLINE auto op(A x, B y) -> decltype(x + y) { \
    return ::op(decltype(x + y)(x), decltype(x + y)(y)); \
  }
__EXTREME(min) __EXTREME(max)

#define __MAGNITUDE(T, op) __LAZY T op(T x) { return __builtin_elementwise_abs(x); }
__MAGNITUDE(int, abs) __MAGNITUDE(long, abs) __MAGNITUDE(long long, abs)
__MAGNITUDE(float, abs) __MAGNITUDE(double, abs)
__MAGNITUDE(long, labs) __MAGNITUDE(long long, llabs)
