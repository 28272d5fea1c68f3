// What every kernel needs: qualifiers, built-in variables and barriers.
#pragma once
#include "base.h"

#define __host__ __attribute__((host))
#define __device__ __attribute__((device))
#define __global__ __attribute__((global))
#define __shared__ __attribute__((shared))
#define __constant__ __attribute__((constant))
#define __managed__ __attribute__((device))
#define __grid_constant__
#define __forceinline__ inline __attribute__((always_inline))
#define __inline_hint__
#define __launch_bounds__(...) __attribute__((launch_bounds(__VA_ARGS__)))
#define __maxnreg__(n)
#define __cluster_dims__(...)
#define __align__(n) __attribute__((aligned(n)))
#define __builtin_align__(n) __align__(n)
#define NULL __null
#define assert(...) ((void)0)
#define offsetof(type, member) __builtin_offsetof(type, member)

namespace std {}

struct uint3 { unsigned x, y, z; };
struct dim3 {
  unsigned x, y, z;
  __BOTH constexpr dim3(unsigned x = 1, unsigned y = 1, unsigned z = 1) : x(x), y(y), z(z) {}
  __BOTH constexpr dim3(uint3 v) : x(v.x), y(v.y), z(v.z) {}
  __BOTH constexpr operator uint3() const { return {x, y, z}; }
};

#define __AXIS(axis, special) \
  __declspec(property(get = read_##axis)) unsigned axis; \
  static __INLINE unsigned read_##axis() { return __nvvm_read_ptx_sreg_##special##_##axis(); }
#define __GEOMETRY(name, special) \
  struct __llmperf_##name { \
    __AXIS(x, special) __AXIS(y, special) __AXIS(z, special) \
    __INLINE operator uint3() const { return {x, y, z}; } \
    __INLINE operator dim3() const { return {x, y, z}; } \
  }; \
  static constexpr __llmperf_##name name{};
__GEOMETRY(threadIdx, tid)
__GEOMETRY(blockIdx, ctaid)
__GEOMETRY(blockDim, ntid)
__GEOMETRY(gridDim, nctaid)
constexpr int warpSize = 32;

// Clang knows __syncthreads itself.
__LAZY int __syncthreads_count(int vote) { return __nvvm_bar0_popc(vote); }
__LAZY int __syncthreads_and(int vote) { return __nvvm_bar0_and(vote); }
__LAZY int __syncthreads_or(int vote) { return __nvvm_bar0_or(vote); }
__LAZY void __syncwarp(unsigned mask = ~0u) { __nvvm_bar_warp_sync(mask); }
__LAZY void __threadfence_block() { __nvvm_membar_cta(); }
__LAZY void __threadfence() { __nvvm_membar_gl(); }
__LAZY void __threadfence_system() { __nvvm_membar_sys(); }
__LAZY void __trap() { __builtin_trap(); }
__LAZY void __brkpt() {}

extern "C" {
__device__ int printf(const char *, ...);
__device__ void *malloc(unsigned long);
__device__ void free(void *);
}
__LAZY void *memcpy(void *to, const void *from, unsigned long n) {
  return __builtin_memcpy(to, from, n);
}
__LAZY void *memset(void *to, int byte, unsigned long n) { return __builtin_memset(to, byte, n); }
__INLINE void *operator new(unsigned long n) { return malloc(n); }
__INLINE void *operator new[](unsigned long n) { return malloc(n); }
__INLINE void *operator new(unsigned long, void *place) noexcept { return place; }
__INLINE void operator delete(void *p) noexcept { free(p); }
__INLINE void operator delete[](void *p) noexcept { free(p); }
__INLINE void operator delete(void *p, unsigned long) noexcept { free(p); }
__INLINE void operator delete[](void *p, unsigned long) noexcept { free(p); }
namespace std { using ::free, ::malloc, ::memcpy, ::memset, ::printf; }
