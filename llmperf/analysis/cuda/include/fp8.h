// cuda_fp8.h. A conversion has about the cost of the real one: it cuts a half down to its top byte.
#pragma once
#include "fp16.h"

namespace __llmperf {
__LAZY unsigned char to_fp8(float x) { return __half_as_ushort(x) >> 8; }
__LAZY float from_fp8(unsigned bits) { return __ushort_as_half(bits << 8); }
template <class V> __INLINE unsigned short to_fp8x2(V v) { return to_fp8(v.x) | to_fp8(v.y) << 8; }
}

typedef unsigned char __nv_fp8_storage_t;
typedef unsigned short __nv_fp8x2_storage_t;
typedef unsigned __nv_fp8x4_storage_t;

#define __EIGHT_BITS(format) \
  struct __nv_fp8_##format { \
    __nv_fp8_storage_t __x; \
    __nv_fp8_##format() = default; \
    template <class T> \
    __INLINE explicit __nv_fp8_##format(T x) : __x(__llmperf::to_fp8(float(x))) {} \
    template <class T> \
    __INLINE explicit operator T() const { return T(__llmperf::from_fp8(__x)); } \
  }; \
  struct __nv_fp8x2_##format { \
    __nv_fp8x2_storage_t __x; \
    __nv_fp8x2_##format() = default; \
    template <class V> __INLINE explicit __nv_fp8x2_##format(V v) : __x(__llmperf::to_fp8x2(v)) {} \
    template <class V> __INLINE explicit operator V() const { \
      return {__llmperf::from_fp8(__x), __llmperf::from_fp8(__x >> 8)}; \
    } \
  }; \
  struct __nv_fp8x4_##format { \
    __nv_fp8x4_storage_t __x; \
    __nv_fp8x4_##format() = default; \
    template <class V> __INLINE explicit __nv_fp8x4_##format(V low, V high) \
        : __x(__llmperf::to_fp8x2(low) | __llmperf::to_fp8x2(high) << 16) {} \
    __INLINE explicit __nv_fp8x4_##format(float4 v) \
        : __nv_fp8x4_##format(float2{v.x, v.y}, float2{v.z, v.w}) {} \
    __INLINE explicit operator float4() const { \
      using __llmperf::from_fp8; \
      return {from_fp8(__x), from_fp8(__x >> 8), from_fp8(__x >> 16), from_fp8(__x >> 24)}; \
    } \
  };
__EIGHT_BITS(e4m3)
__EIGHT_BITS(e5m2)
