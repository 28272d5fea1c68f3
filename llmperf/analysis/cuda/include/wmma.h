// Tensor cores. A fragment is a lane's even share of a tile, and a product is one call.
#pragma once
#include "fp16.h"

__PURE float __llmperf_tensor(int flops_per_thread, float a, float b, float c);

namespace nvcuda { namespace wmma {
struct matrix_a;
struct matrix_b;
struct accumulator;
struct row_major;
struct col_major;
enum layout_t { mem_row_major, mem_col_major };
namespace precision { struct tf32; }
template <class T> struct __stored { typedef T type; };
template <> struct __stored<precision::tf32> { typedef float type; };
__LAZY float __float_to_tf32(float x) { return x; }

template <class Use, int M, int N, int K, class T, class Layout = void> struct fragment {
  typedef typename __stored<T>::type element_type, storage_element_type;
  static constexpr int rows = __is_same(Use, matrix_b) ? K : M;
  static constexpr int columns = __is_same(Use, matrix_a) ? K : N;
  static constexpr int num_elements = rows * columns / 32, num_storage_elements = num_elements;
  static constexpr bool by_columns = __is_same(Layout, col_major);
  element_type x[num_elements];
};

// As in the hardware, neighbouring lanes take neighbouring pairs of elements.
template <class F> __INLINE unsigned __element(int i, unsigned stride, bool by_columns) {
  unsigned lane = ((threadIdx.z * blockDim.y + threadIdx.y) * blockDim.x + threadIdx.x) % 32;
  unsigned run = F::num_elements > 1 ? 2 : 1, length = by_columns ? F::rows : F::columns;
  unsigned first = (i / run * 32 + lane) * run;
  return first / length * stride + first % length + i % run;
}
template <class F, class T> __INLINE void fill_fragment(F &f, const T &value) {
#pragma unroll
  for (auto &element : f.x) element = value;
}
template <class F, class T>
__INLINE void load_matrix_sync(F &f, const T *p, unsigned stride, layout_t layout = mem_row_major) {
#pragma unroll
  for (int i = 0; i < F::num_elements; i++)
    f.x[i] = p[__element<F>(i, stride, F::by_columns || layout)];
}
template <class F, class T>
__INLINE void store_matrix_sync(T *p, const F &f, unsigned stride, layout_t layout) {
#pragma unroll
  for (int i = 0; i < F::num_elements; i++) p[__element<F>(i, stride, layout)] = f.x[i];
}

// This uses every element, so that every load stays, at one operation for each 32 bits.
template <class F> __INLINE float __digest(const F &f) {
  int words[(sizeof(f.x) + 3) / 4] = {}, all = 0;
  __builtin_memcpy(words, f.x, sizeof(f.x));
#pragma unroll
  for (int word : words) all |= word;
  return __builtin_bit_cast(float, all);
}
template <class D, class A, class B, class C>
__INLINE void mma_sync(D &d, const A &a, const B &b, const C &c, bool = false) {
  int flops = 2 * A::rows * A::columns * B::columns / 32;
  fill_fragment(d, __llmperf_tensor(flops, __digest(a), __digest(b), __digest(c)));
}
}}
