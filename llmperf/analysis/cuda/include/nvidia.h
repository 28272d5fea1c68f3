// NVIDIA's headers, through clang's wrapper, arranged to give the same math calls as our own.
#pragma once
#include "libdevice.h"

// Clang's headers send even these to libdevice, where they would hide addresses and bounds.
#define __DEFINE extern "C" __INLINE
#define __AS_BUILTIN(op) \
  __DEFINE float __nv_##op##f(float x) { return __builtin_##op##f(x); } \
  __DEFINE double __nv_##op(double x) { return __builtin_##op(x); }
__AS_BUILTIN(fabs) __AS_BUILTIN(floor) __AS_BUILTIN(ceil)
__AS_BUILTIN(trunc) __AS_BUILTIN(round) __AS_BUILTIN(rint)
#define __AS_PAIR(T, op, result) __DEFINE T __nv_##op(T x, T y) { return result; }
#define __AS_ORDER(T, prefix) \
  __AS_PAIR(T, prefix##min, x < y ? x : y) __AS_PAIR(T, prefix##max, x < y ? y : x)
__AS_ORDER(int, ) __AS_ORDER(unsigned, u)
__AS_ORDER(long long, ll) __AS_ORDER(unsigned long long, ull)
__AS_PAIR(float, fminf, __builtin_fminf(x, y)) __AS_PAIR(double, fmin, __builtin_fmin(x, y))
__AS_PAIR(float, fmaxf, __builtin_fmaxf(x, y)) __AS_PAIR(double, fmax, __builtin_fmax(x, y))
__AS_PAIR(float, copysignf, __builtin_copysignf(x, y))
__AS_PAIR(double, copysign, __builtin_copysign(x, y))
__AS_PAIR(float, fadd_rn, x + y) __AS_PAIR(float, fsub_rn, x - y) __AS_PAIR(float, fmul_rn, x * y)
__AS_PAIR(int, mul24, x * y) __AS_PAIR(unsigned, umul24, x * y)
__AS_PAIR(int, mulhi, long(x) * y >> 32) __AS_PAIR(unsigned, umulhi, (unsigned long)x * y >> 32)
#define __AS_SINGLE(R, op, T, result) __DEFINE R __nv_##op(T x) { return result; }
__AS_SINGLE(int, abs, int, x < 0 ? -x : x)
__AS_SINGLE(long long, llabs, long long, x < 0 ? -x : x)
__AS_SINGLE(int, popc, unsigned, __builtin_popcount(x))
__AS_SINGLE(int, popcll, unsigned long long, __builtin_popcountll(x))
__AS_SINGLE(int, clz, int, __builtin_clzg(unsigned(x), 32))
__AS_SINGLE(int, clzll, long long, __builtin_clzg((unsigned long)x, 64))
__AS_SINGLE(int, ffs, int, __builtin_ffs(x))
__AS_SINGLE(int, ffsll, long long, __builtin_ffsll(x))
__AS_SINGLE(unsigned, brev, unsigned, __builtin_bitreverse32(x))
__AS_SINGLE(float, int_as_float, int, __builtin_bit_cast(float, x))
__AS_SINGLE(float, uint_as_float, unsigned, __builtin_bit_cast(float, x))
__AS_SINGLE(int, float_as_int, float, __builtin_bit_cast(int, x))
__AS_SINGLE(unsigned, float_as_uint, float, __builtin_bit_cast(unsigned, x))
__AS_SINGLE(double, longlong_as_double, long long, __builtin_bit_cast(double, x))
__AS_SINGLE(unsigned long long, double_as_longlong, double, __builtin_bit_cast(long long, x))
__DEFINE float __nv_fmaf(float x, float y, float z) { return __builtin_fmaf(x, y, z); }
__DEFINE double __nv_fma(double x, double y, double z) { return __builtin_fma(x, y, z); }

// NVIDIA's headers refuse libc++ on x86 without this.
#define _ALLOW_UNSUPPORTED_LIBCPP
#include <__clang_cuda_runtime_wrapper.h>
#include <assert.h>
#include <new>
