// Cooperative groups: blocks, tiles, the active threads and the grid.
#pragma once
#include "warp.h"

namespace cooperative_groups {
// Any group, once its kind is forgotten.
struct thread_group {
  unsigned count, rank;
  __INLINE unsigned size() const { return count; }
  __INLINE unsigned num_threads() const { return count; }
  __INLINE unsigned thread_rank() const { return rank; }
  __INLINE void sync() const { count > 32 ? __syncthreads() : __syncwarp(); }
};

struct thread_block {
  static __INLINE unsigned size() { return blockDim.x * blockDim.y * blockDim.z; }
  static __INLINE unsigned num_threads() { return size(); }
  static __INLINE unsigned thread_rank() {
    return (threadIdx.z * blockDim.y + threadIdx.y) * blockDim.x + threadIdx.x;
  }
  static __INLINE dim3 group_index() { return blockIdx; }
  static __INLINE dim3 thread_index() { return threadIdx; }
  static __INLINE dim3 group_dim() { return blockDim; }
  static __INLINE dim3 dim_threads() { return blockDim; }
  static __INLINE void sync() { __syncthreads(); }
  __INLINE operator thread_group() const { return {size(), thread_rank()}; }
};

struct grid_group {
  static __INLINE unsigned long long num_blocks() {
    return 1ull * gridDim.x * gridDim.y * gridDim.z;
  }
  static __INLINE unsigned long long block_rank() {
    return (1ull * blockIdx.z * gridDim.y + blockIdx.y) * gridDim.x + blockIdx.x;
  }
  static __INLINE unsigned long long size() { return num_blocks() * thread_block::size(); }
  static __INLINE unsigned long long num_threads() { return size(); }
  static __INLINE unsigned long long thread_rank() {
    return block_rank() * thread_block::size() + thread_block::thread_rank();
  }
  static __INLINE dim3 block_index() { return blockIdx; }
  static __INLINE dim3 group_dim() { return gridDim; }
  static __INLINE dim3 dim_blocks() { return gridDim; }
  static __INLINE bool is_valid() { return true; }
  // The wait for the other blocks is left out.
  static __INLINE void sync() { __syncthreads(), __threadfence(), __syncthreads(); }
};

template <unsigned N, class Parent = void> struct thread_block_tile {
  static constexpr unsigned width = N < 32 ? N : 32;
  unsigned parent_size, parent_rank;
  template <class P> __INLINE operator thread_block_tile<N, P>() const {
    return {parent_size, parent_rank};
  }
  __INLINE operator thread_group() const { return {N, thread_rank()}; }
  static __BOTH constexpr unsigned size() { return N; }
  static __BOTH constexpr unsigned num_threads() { return N; }
  static __INLINE unsigned thread_rank() { return thread_block::thread_rank() % N; }
  __INLINE unsigned meta_group_rank() const { return parent_rank / N; }
  __INLINE unsigned meta_group_size() const { return (parent_size + N - 1) / N; }
  static __INLINE unsigned first_lane() { return thread_block::thread_rank() % 32 / width * width; }
  static __INLINE unsigned mask() { return ~0u >> (32 - width) << first_lane(); }
  static __INLINE void sync() { N > 32 ? __syncthreads() : __syncwarp(mask()); }
#define __MOVE(op) \
  template <class T> static __INLINE T op(T x, int n) { return __##op##_sync(mask(), x, n, width); }
  __MOVE(shfl) __MOVE(shfl_up) __MOVE(shfl_down) __MOVE(shfl_xor)
  static __INLINE int any(int vote) { return __any_sync(mask(), vote); }
  static __INLINE int all(int vote) { return __all_sync(mask(), vote); }
  static __INLINE unsigned ballot(int vote) { return __ballot_sync(mask(), vote) >> first_lane(); }
  template <class T> static __INLINE unsigned match_any(T x) {
    return __match_any_sync(mask(), x) >> first_lane();
  }
};

// Lanes are addressed as if the active ones were adjacent.
struct coalesced_group : thread_block_tile<32> {
  unsigned active;
  __INLINE unsigned size() const { return __builtin_popcount(active); }
  __INLINE unsigned num_threads() const { return size(); }
  __INLINE unsigned thread_rank() const {
    return __builtin_popcount(active & ((1u << thread_block::thread_rank() % 32) - 1));
  }
};

__LAZY thread_block this_thread_block() { return {}; }
__LAZY grid_group this_grid() { return {}; }
__LAZY thread_block_tile<1> this_thread() { return {1, 0}; }
__LAZY coalesced_group coalesced_threads() { return {{32, 0}, __activemask()}; }
template <unsigned N, class G> __INLINE thread_block_tile<N, G> tiled_partition(const G &parent) {
  return {unsigned(parent.size()), unsigned(parent.thread_rank())};
}
template <class G> __INLINE thread_group tiled_partition(const G &parent, unsigned n) {
  return {n, unsigned(parent.thread_rank() % n)};
}
template <class G> __INLINE void sync(const G &group) { group.sync(); }
template <class G> __INLINE void synchronize(const G &group) { group.sync(); }
template <class G> __INLINE void wait(const G &group) { group.sync(); }
template <class G, class T>
__INLINE void memcpy_async(const G &group, T *to, const T *from, unsigned long bytes) {
  for (unsigned long i = group.thread_rank(); i < bytes / sizeof(T); i += group.size())
    to[i] = from[i];
}

#define __FUNCTOR(name, result) \
  template <class T> struct name { __INLINE T operator()(T a, T b) const { return result; } };
__FUNCTOR(plus, a + b) __FUNCTOR(less, b < a ? b : a) __FUNCTOR(greater, a < b ? b : a)
__FUNCTOR(bit_and, a & b) __FUNCTOR(bit_or, a | b) __FUNCTOR(bit_xor, a ^ b)

template <class G, class T, class Op> __INLINE T reduce(const G &tile, T x, Op op) {
#pragma unroll
  for (int step = G::width / 2; step; step /= 2) x = op(x, tile.shfl_xor(x, step));
  return x;
}
template <class G, class T, class Op = plus<T>>
__INLINE T inclusive_scan(const G &tile, T x, Op op = {}) {
#pragma unroll
  for (unsigned step = 1; step < G::width; step *= 2) {
    T earlier = tile.shfl_up(x, step);
    if (tile.thread_rank() >= step) x = op(earlier, x);
  }
  return x;
}
template <class G, class T, class Op = plus<T>>
__INLINE T exclusive_scan(const G &tile, T x, Op op = {}) {
  T earlier = tile.shfl_up(inclusive_scan(tile, x, op), 1);
  return tile.thread_rank() ? earlier : T();
}
}
