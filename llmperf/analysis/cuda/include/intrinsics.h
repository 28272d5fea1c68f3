// Integer intrinsics, conversions, and loads and stores with cache hints.
#pragma once
#include "core.h"

#define __ULL unsigned long long
__LAZY int __popc(unsigned x) { return __builtin_popcount(x); }
__LAZY int __popcll(__ULL x) { return __builtin_popcountll(x); }
__LAZY int __clz(int x) { return __builtin_clzg(unsigned(x), 32); }
__LAZY int __clzll(long long x) { return __builtin_clzg((__ULL)x, 64); }
__LAZY int __ffs(int x) { return __builtin_ffs(x); }
__LAZY int __ffsll(long long x) { return __builtin_ffsll(x); }
__LAZY unsigned __brev(unsigned x) { return __builtin_bitreverse32(x); }
__LAZY __ULL __brevll(__ULL x) { return __builtin_bitreverse64(x); }
__LAZY unsigned __fns(unsigned mask, unsigned base, int n) { return __nvvm_fns(mask, base, n); }
// Operands are taken to fit in 24 bits, so that an index stays a plain product.
__LAZY int __mul24(int x, int y) { return x * y; }
__LAZY unsigned __umul24(unsigned x, unsigned y) { return x * y; }
__LAZY int __mulhi(int x, int y) { return long(x) * y >> 32; }
__LAZY unsigned __umulhi(unsigned x, unsigned y) { return (__ULL)x * y >> 32; }
__LAZY long long __mul64hi(long long x, long long y) { return __int128(x) * y >> 64; }
__LAZY __ULL __umul64hi(__ULL x, __ULL y) { return (unsigned __int128)x * y >> 64; }
__LAZY unsigned __sad(int x, int y, unsigned z) { return (x > y ? x - y : y - x) + z; }
__LAZY unsigned __usad(unsigned x, unsigned y, unsigned z) { return (x > y ? x - y : y - x) + z; }
__LAZY int __hadd(int x, int y) { return (x & y) + ((x ^ y) >> 1); }
__LAZY int __rhadd(int x, int y) { return (x | y) - ((x ^ y) >> 1); }
__LAZY unsigned __uhadd(unsigned x, unsigned y) { return (x & y) + ((x ^ y) >> 1); }
__LAZY unsigned __urhadd(unsigned x, unsigned y) { return (x | y) - ((x ^ y) >> 1); }
__LAZY unsigned __byte_perm(unsigned x, unsigned y, unsigned s) { return __nvvm_prmt(x, y, s); }
__LAZY unsigned __funnelshift_l(unsigned low, unsigned high, unsigned n) {
  return __builtin_elementwise_fshl(high, low, n);
}
__LAZY unsigned __funnelshift_r(unsigned low, unsigned high, unsigned n) {
  return __builtin_elementwise_fshr(high, low, n);
}
__LAZY unsigned __funnelshift_lc(unsigned low, unsigned high, unsigned n) {
  return n < 32 ? __funnelshift_l(low, high, n) : low;
}
__LAZY unsigned __funnelshift_rc(unsigned low, unsigned high, unsigned n) {
  return n < 32 ? __funnelshift_r(low, high, n) : high;
}

// These work on the parts of a word in an instruction or a few, and so stay single calls.
#define __PACKED(op) \
  __PURE unsigned __nv_##op(unsigned, unsigned); \
  __LAZY unsigned __##op(unsigned x, unsigned y) { return __nv_##op(x, y); }
#define __WIDTHS(op) __PACKED(op##2) __PACKED(op##4)
#define __SIGNS(op) __WIDTHS(op##s) __WIDTHS(op##u)
__WIDTHS(vadd) __WIDTHS(vsub) __WIDTHS(vcmpeq) __WIDTHS(vcmpne) __WIDTHS(vseteq) __WIDTHS(vsetne)
__WIDTHS(vaddss) __WIDTHS(vaddus) __WIDTHS(vsubss) __WIDTHS(vsubus) __WIDTHS(vhaddu)
__SIGNS(vabsdiff) __SIGNS(vavg) __SIGNS(vmax) __SIGNS(vmin) __SIGNS(vsad)
__SIGNS(vcmpge) __SIGNS(vcmpgt) __SIGNS(vcmple) __SIGNS(vcmplt)
#define __PACKED_UNARY(op) \
  __LAZY unsigned __##op##2(unsigned x) { return __vsub2(0, x); } \
  __LAZY unsigned __##op##4(unsigned x) { return __vsub4(0, x); }
__PACKED_UNARY(vneg) __PACKED_UNARY(vnegss) __PACKED_UNARY(vabs) __PACKED_UNARY(vabsss)
__SIGNS(vsetge) __SIGNS(vsetgt) __SIGNS(vsetle) __SIGNS(vsetlt)

// The instructions for dynamic programming, which before Hopper are these sequences.
#define __CHAINS(op, T, kind, best, add) \
  __LAZY T __vi##op##3_##kind(T x, T y, T z) { return best(best(x, y), z); } \
  __LAZY T __viadd##op##_##kind(T x, T y, T z) { return best(add(x, y), z); }
#define __RECTIFIED(op, T, kind, best, larger) \
  __LAZY T __vi##op##_##kind##_relu(T x, T y) { return larger(best(x, y), T(0)); } \
  __LAZY T __vi##op##3_##kind##_relu(T x, T y, T z) { \
    return larger(__vi##op##3_##kind(x, y, z), T(0)); \
  } \
  __LAZY T __viadd##op##_##kind##_relu(T x, T y, T z) { \
    return larger(__viadd##op##_##kind(x, y, z), T(0)); \
  }
#define __PLUS(x, y) (x + y)
#define __WHOLE(op, T, kind) \
  __CHAINS(op, T, kind, __builtin_elementwise_##op, __PLUS) \
  __LAZY T __vib##op##_##kind(T x, T y, bool *first) { \
    return (*first = __builtin_elementwise_##op(x, y) == x) ? x : y; \
  }
#define __HALVED(op, sign) \
  __CHAINS(op, unsigned, sign##16x2, __v##op##sign##2, __vadd2) \
  __LAZY unsigned __vib##op##_##sign##16x2(unsigned x, unsigned y, bool *high, bool *low) { \
    unsigned best = __v##op##sign##2(x, y); \
    *high = !((best ^ x) >> 16), *low = !((best ^ x) << 16); \
    return best; \
  }
#define __PROGRAMMING(op) \
  __WHOLE(op, int, s32) __WHOLE(op, unsigned, u32) __HALVED(op, s) __HALVED(op, u) \
  __RECTIFIED(op, int, s32, __builtin_elementwise_##op, __builtin_elementwise_max) \
  __RECTIFIED(op, unsigned, s16x2, __v##op##s2, __vmaxs2)
__PROGRAMMING(min) __PROGRAMMING(max)

__PURE int __nv_dp4a(int, int, int);
template <class A, class C> __INLINE C __dp4a(A x, A y, C sum) {
  return __nv_dp4a(__builtin_bit_cast(int, x), __builtin_bit_cast(int, y), sum);
}

#define __BITS(from, F, to, T) __LAZY T __##from##_as_##to(F x) { return __builtin_bit_cast(T, x); }
__BITS(int, int, float, float) __BITS(float, float, int, int)
__BITS(uint, unsigned, float, float) __BITS(float, float, uint, unsigned)
__BITS(longlong, long long, double, double) __BITS(double, double, longlong, long long)
__LAZY int __double2hiint(double x) { return __double_as_longlong(x) >> 32; }
__LAZY int __double2loint(double x) { return __double_as_longlong(x); }
__LAZY double __hiloint2double(int high, int low) {
  return __longlong_as_double((__ULL)high << 32 | unsigned(low));
}

#define __CONVERT(real, name, T, mode, rounded) \
  __LAZY T __##real##2##name##_##mode(real x) { return rounded(x); } \
  __LAZY real __##name##2##real##_##mode(T x) { return real(x); }
#define __INTEGERS(real, mode, rounded) \
  __CONVERT(real, int, int, mode, rounded) __CONVERT(real, uint, unsigned, mode, rounded) \
  __CONVERT(real, ll, long long, mode, rounded) __CONVERT(real, ull, __ULL, mode, rounded)
#define __CONVERSIONS(mode, rounded) \
  __INTEGERS(float, mode, rounded) __INTEGERS(double, mode, rounded) \
  __LAZY float __double2float_##mode(double x) { return x; }
__CONVERSIONS(rn, __builtin_elementwise_roundeven)
__CONVERSIONS(rz, )
__CONVERSIONS(ru, __builtin_elementwise_ceil)
__CONVERSIONS(rd, __builtin_elementwise_floor)

#define __LOAD(op) template <class T> __INLINE T op(const T *p) { return *p; }
#define __STORE(op) \
  template <class T> __INLINE void op(T *p, typename __llmperf::given<T>::type x) { *p = x; }
__LOAD(__ldg) __LOAD(__ldca) __LOAD(__ldcg) __LOAD(__ldcs) __LOAD(__ldlu) __LOAD(__ldcv)
__STORE(__stwb) __STORE(__stcg) __STORE(__stcs) __STORE(__stwt)
__LAZY void __pipeline_memcpy_async(void *to, const void *from, unsigned long n, int zeros = 0) {
  __builtin_memcpy(__builtin_assume_aligned(to, 4), __builtin_assume_aligned(from, 4), n - zeros);
}
__LAZY void __pipeline_commit() {}
__LAZY void __pipeline_wait_prior(unsigned long) {}

__LAZY unsigned __isGlobal(const void *p) { return __nvvm_isspacep_global(p); }
__LAZY unsigned __isShared(const void *p) { return __nvvm_isspacep_shared(p); }
__LAZY unsigned long __cvta_generic_to_shared(const void *p) { return (unsigned long)p; }
__LAZY unsigned long __cvta_generic_to_global(const void *p) { return (unsigned long)p; }

typedef long clock_t;
__LAZY clock_t clock() { return __nvvm_read_ptx_sreg_clock(); }
__LAZY long long clock64() { return __nvvm_read_ptx_sreg_clock64(); }
__LAZY void __nanosleep(unsigned ns) { asm volatile("nanosleep.u32 %0;" ::"r"(ns)); }
