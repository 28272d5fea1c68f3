// A macro that defines a 16-bit float, its pair and their functions, on a type that clang has.
#pragma once
#include "math.h"
#include "vectors.h"

// Operators are templates that match the type exactly. So a program's own take precedence, and an
// expression that mixes in a float is computed in float.
#define __FOR(H) template <class T, __IF(__is_same(T, H))> __INLINE
#define __ARITHMETIC(H, H2, op, name) \
  __LAZY H __h##name(H a, H b) { return H::of(a.value op b.value); } \
  __LAZY H2 __h##name##2(H2 a, H2 b) { return H2::of(a.both() op b.both()); } \
  __LAZY H __h##name##_rn(H a, H b) { return __h##name(a, b); } \
  __LAZY H2 __h##name##2_rn(H2 a, H2 b) { return __h##name##2(a, b); } \
  __LAZY H __h##name##_sat(H a, H b) { return __saturatef(__h##name(a, b)); } \
  __FOR(H) H operator op(const T &a, const T &b) { return __h##name(a, b); } \
  __FOR(H2) H2 operator op(const T &a, const T &b) { return __h##name##2(a, b); } \
  template <class U> \
  __INLINE H &operator op##=(H &a, const U &b) { return a = __h##name(a, H(b)); } \
  __FOR(H2) H2 &operator op##=(T &a, const T &b) { return a = __h##name##2(a, b); }
#define __COMPARISON(H, H2, op, name) \
  __LAZY bool __h##name(H a, H b) { return a.value op b.value; } \
  __LAZY bool __h##name##u(H a, H b) { return a.value op b.value; } \
  __LAZY H2 __h##name##2(H2 a, H2 b) { return {H(a.x op b.x), H(a.y op b.y)}; } \
  __LAZY bool __hb##name##2(H2 a, H2 b) { return a.x op b.x && a.y op b.y; } \
  __FOR(H) bool operator op(const T &a, const T &b) { return a.value op b.value; } \
  __FOR(H2) bool operator op(const T &a, const T &b) { return __hb##name##2(a, b); }
#define __EXTREMUM(H, H2, name, builtin) \
  __LAZY H __h##name(H a, H b) { return H::of(builtin(a.value, b.value)); } \
  __LAZY H2 __h##name##2(H2 a, H2 b) { return H2::of(builtin(a.both(), b.both())); } \
  __LAZY H __h##name##_nan(H a, H b) { return __h##name(a, b); } \
  __LAZY H2 __h##name##2_nan(H2 a, H2 b) { return __h##name##2(a, b); }
#define __THROUGH_FLOAT(H, H2, name, function) \
  __LAZY H h##name(H a) { return function(float(a)); } \
  __LAZY H2 h2##name(H2 a) { return {h##name(a.x), h##name(a.y)}; }
#define __WITH_INTEGER(H, half, name, T, mode, rounded) \
  __LAZY H __##name##2##half##_##mode(T x) { return x; } \
  __LAZY T __##half##2##name##_##mode(H x) { return rounded(float(x)); }
#define __ROUNDING(H, half, mode, rounded) \
  __LAZY H __float2##half##_##mode(float x) { return x; } \
  __WITH_INTEGER(H, half, short, short, mode, rounded) \
  __WITH_INTEGER(H, half, ushort, unsigned short, mode, rounded) \
  __WITH_INTEGER(H, half, int, int, mode, rounded) \
  __WITH_INTEGER(H, half, uint, unsigned, mode, rounded) \
  __WITH_INTEGER(H, half, ll, long long, mode, rounded) \
  __WITH_INTEGER(H, half, ull, unsigned long long, mode, rounded)

#define __SIXTEEN_BITS(H, H2, Native, half) \
  struct alignas(2) H##_raw { unsigned short x; }; \
  struct alignas(4) H2##_raw { unsigned short x, y; }; \
  struct H { \
    Native value; \
    H() = default; \
    template <class T, __IF(__is_arithmetic(T) || __is_enum(T))> \
    __BOTH constexpr H(T x) : value(Native(x)) {} \
    template <class T, class = decltype(T::of), __IF(sizeof(T) == 2 && !__is_same(T, H))> \
    __BOTH explicit H(T x) : value(Native(float(x))) {} \
    __BOTH H(H##_raw raw) : value(__builtin_bit_cast(Native, raw)) {} \
    template <class = void> __BOTH H(const volatile H &other) : value(other.value) {} \
    template <class = void> __BOTH void operator=(H other) volatile { value = other.value; } \
    __BOTH constexpr operator float() const { return value; } \
    __BOTH operator float() const volatile { return value; } \
    __BOTH operator H##_raw() const { return __builtin_bit_cast(H##_raw, value); } \
    static __BOTH H of(Native value) { return __builtin_bit_cast(H, value); } \
  }; \
  struct alignas(4) H2 { \
    typedef Native Both __attribute__((ext_vector_type(2))); \
    H x, y; \
    H2() = default; \
    __BOTH constexpr H2(H x, H y) : x(x), y(y) {} \
    __BOTH H2(H2##_raw raw) { __builtin_memcpy(this, &raw, 4); } \
    __BOTH operator H2##_raw() const { return __builtin_bit_cast(H2##_raw, *this); } \
    __BOTH Both both() const { return __builtin_bit_cast(Both, *this); } \
    static __BOTH H2 of(Both both) { return __builtin_bit_cast(H2, both); } \
  }; \
  __ARITHMETIC(H, H2, +, add) __ARITHMETIC(H, H2, -, sub) \
  __ARITHMETIC(H, H2, *, mul) __ARITHMETIC(H, H2, /, div) \
  __COMPARISON(H, H2, ==, eq) __COMPARISON(H, H2, !=, ne) __COMPARISON(H, H2, <, lt) \
  __COMPARISON(H, H2, <=, le) __COMPARISON(H, H2, >, gt) __COMPARISON(H, H2, >=, ge) \
  __EXTREMUM(H, H2, min, __builtin_elementwise_minnum) \
  __EXTREMUM(H, H2, max, __builtin_elementwise_maxnum) \
  __LAZY H2 __h2div(H2 a, H2 b) { return __hdiv2(a, b); } \
  __LAZY H __hneg(H a) { return H::of(-a.value); } \
  __LAZY H2 __hneg2(H2 a) { return H2::of(-a.both()); } \
  __FOR(H) H operator-(const T &a) { return __hneg(a); } \
  __FOR(H2) H2 operator-(const T &a) { return __hneg2(a); } \
  __FOR(H) H &operator++(T &a) { return a += 1; } \
  __FOR(H) H &operator--(T &a) { return a -= 1; } \
  __FOR(H) H operator++(T &a, int) { H old = a; return ++a, old; } \
  __FOR(H) H operator--(T &a, int) { H old = a; return --a, old; } \
  __LAZY H __habs(H a) { return H::of(__builtin_elementwise_abs(a.value)); } \
  __LAZY H2 __habs2(H2 a) { return H2::of(__builtin_elementwise_abs(a.both())); } \
  __LAZY H __hfma(H a, H b, H c) { \
    return H::of(__builtin_elementwise_fma(a.value, b.value, c.value)); \
  } \
  __LAZY H2 __hfma2(H2 a, H2 b, H2 c) { \
    return H2::of(__builtin_elementwise_fma(a.both(), b.both(), c.both())); \
  } \
  __LAZY H __hfma_relu(H a, H b, H c) { return __hmax(__hfma(a, b, c), H(0)); } \
  __LAZY H2 __hfma2_relu(H2 a, H2 b, H2 c) { return __hmax2(__hfma2(a, b, c), H2(0, 0)); } \
  __LAZY bool __hisnan(H a) { return a != a; } \
  __LAZY int __hisinf(H a) { return __builtin_isinf_sign(float(a)); } \
  __THROUGH_FLOAT(H, H2, sqrt, sqrtf) __THROUGH_FLOAT(H, H2, rsqrt, rsqrtf) \
  __THROUGH_FLOAT(H, H2, exp, __expf) __THROUGH_FLOAT(H, H2, exp2, exp2f) \
  __THROUGH_FLOAT(H, H2, exp10, __exp10f) __THROUGH_FLOAT(H, H2, log, __logf) \
  __THROUGH_FLOAT(H, H2, log2, __log2f) __THROUGH_FLOAT(H, H2, log10, __log10f) \
  __THROUGH_FLOAT(H, H2, sin, __sinf) __THROUGH_FLOAT(H, H2, cos, __cosf) \
  __THROUGH_FLOAT(H, H2, tanh, tanhf) __THROUGH_FLOAT(H, H2, rcp, __frcp_rn) \
  __THROUGH_FLOAT(H, H2, floor, floorf) __THROUGH_FLOAT(H, H2, ceil, ceilf) \
  __THROUGH_FLOAT(H, H2, trunc, truncf) __THROUGH_FLOAT(H, H2, rint, rintf) \
  __ROUNDING(H, half, rn, rintf) __ROUNDING(H, half, rz, ) \
  __ROUNDING(H, half, ru, ceilf) __ROUNDING(H, half, rd, floorf) \
  __MAKER H __float2##half(float x) { return x; } \
  __MAKER H __double2##half(double x) { return x; } \
  __MAKER float __##half##2float(H x) { return x; } \
  __MAKER H2 make_##half##2(H x, H y) { return {x, y}; } \
  __MAKER H2 __float2##half##2_rn(float x) { return {x, x}; } \
  __MAKER H2 __floats2##half##2_rn(float x, float y) { return {x, y}; } \
  __LAZY H2 __float22##half##2_rn(float2 v) { return {v.x, v.y}; } \
  __LAZY float2 __##half##22float2(H2 v) { return {v.x, v.y}; } \
  __LAZY H2 __##half##2##half##2(H x) { return {x, x}; } \
  __LAZY H2 __halves2##half##2(H x, H y) { return {x, y}; } \
  __LAZY H __low2##half(H2 v) { return v.x; } \
  __LAZY H __high2##half(H2 v) { return v.y; } \
  __LAZY float __low2float(H2 v) { return v.x; } \
  __LAZY float __high2float(H2 v) { return v.y; } \
  __LAZY H2 __low2##half##2(H2 v) { return {v.x, v.x}; } \
  __LAZY H2 __high2##half##2(H2 v) { return {v.y, v.y}; } \
  __LAZY H2 __lows2##half##2(H2 a, H2 b) { return {a.x, b.x}; } \
  __LAZY H2 __highs2##half##2(H2 a, H2 b) { return {a.y, b.y}; } \
  __LAZY H2 __lowhigh2highlow(H2 v) { return {v.y, v.x}; } \
  __LAZY short __##half##_as_short(H x) { return __builtin_bit_cast(short, x); } \
  __LAZY unsigned short __##half##_as_ushort(H x) { return __builtin_bit_cast(short, x); } \
  __LAZY H __short_as_##half(short x) { return __builtin_bit_cast(H, x); } \
  __LAZY H __ushort_as_##half(unsigned short x) { return __builtin_bit_cast(H, x); } \
  __LAZY H atomicAdd(H *p, H x) { \
    return H::of(__atomic_fetch_add(&p->value, x.value, __ATOMIC_RELAXED)); \
  } \
  /* The pair is one 32-bit atomic, which clang offers only for a float. */ \
  __LAZY H2 atomicAdd(H2 *p, H2 x) { \
    float old = __atomic_fetch_add((float *)p, __builtin_bit_cast(float, x), __ATOMIC_RELAXED); \
    return __builtin_bit_cast(H2, old); \
  }
