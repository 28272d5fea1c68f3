// The reductions and scans of CUB, which many kernels use with nothing else of it. Whatever
// algorithm is asked for, these shuffle within warps and then combine the warps in shared memory.
#pragma once
#include "groups.h"

namespace cub {
enum BlockReduceAlgorithm {
  BLOCK_REDUCE_RAKING_COMMUTATIVE_ONLY, BLOCK_REDUCE_RAKING, BLOCK_REDUCE_WARP_REDUCTIONS
};
enum BlockScanAlgorithm { BLOCK_SCAN_RAKING, BLOCK_SCAN_RAKING_MEMOIZE, BLOCK_SCAN_WARP_SCANS };

template <class K, class V> struct KeyValuePair {
  typedef K Key;
  typedef V Value;
  K key;
  V value;
  KeyValuePair() = default;
  __BOTH KeyValuePair(const K &key, const V &value) : key(key), value(value) {}
};
#define __COMBINER(name, result) \
  struct name { \
    template <class T> __INLINE T operator()(const T &a, const T &b) const { return result; } \
  };
__COMBINER(Sum, a + b)
__COMBINER(Min, b < a ? b : a)
__COMBINER(Max, a < b ? b : a)
__COMBINER(ArgMin, b.value < a.value || (b.value == a.value && b.key < a.key) ? b : a)
__COMBINER(ArgMax, b.value > a.value || (b.value == a.value && b.key < a.key) ? b : a)
__LAZY unsigned __rank() { return cooperative_groups::thread_block::thread_rank(); }

template <class T, class Op, int n> __INLINE T __fold(T (&items)[n], Op op) {
  T x = items[0];
#pragma unroll
  for (int i = 1; i < n; i++) x = op(x, items[i]);
  return x;
}

template <class T, int lanes = 32> struct WarpReduce {
  struct TempStorage {};
  __INLINE WarpReduce(TempStorage &) {}
  template <class Op> static __INLINE T Reduce(T x, Op op, int valid = lanes) {
#pragma unroll
    for (int step = 1; step < lanes; step *= 2) {
      T later = __shfl_down_sync(~0u, x, step, lanes);
      if (valid >= lanes || int(__rank() % lanes) + step < valid) x = op(x, later);
    }
    return x;
  }
  static __INLINE T Sum(T x, int valid = lanes) { return Reduce(x, cub::Sum(), valid); }
};

template <class T, int X, BlockReduceAlgorithm = BLOCK_REDUCE_WARP_REDUCTIONS, int Y = 1, int Z = 1>
struct BlockReduce {
  static constexpr int threads = X * Y * Z, warps = (threads + 31) / 32;
  struct TempStorage { alignas(T) char bytes[warps * sizeof(T)]; };
  T *totals;
  __INLINE BlockReduce(TempStorage &storage) : totals((T *)storage.bytes) {}
  __INLINE BlockReduce() {
    __shared__ TempStorage storage;
    totals = (T *)storage.bytes;
  }
  template <class Op> __INLINE T Reduce(T x, Op op, int valid = threads) {
    bool whole = valid == threads && threads % 32 == 0;
    x = WarpReduce<T>::Reduce(x, op, whole ? 32 : valid - __rank() / 32 * 32);
    if (__rank() % 32 == 0) totals[__rank() / 32] = x;
    __syncthreads();
    if (__rank() == 0) {
#pragma unroll
      for (int warp = 1; warp < warps; warp++)
        if (warp * 32 < valid) x = op(x, totals[warp]);
    }
    return x;
  }
  template <class Op, int n> __INLINE T Reduce(T (&items)[n], Op op) {
    return Reduce(__fold(items, op), op);
  }
  __INLINE T Sum(T x, int valid = threads) { return Reduce(x, cub::Sum(), valid); }
  template <int n> __INLINE T Sum(T (&items)[n]) { return Reduce(items, cub::Sum()); }
};

template <class T, int lanes = 32> struct WarpScan {
  typedef cooperative_groups::thread_block_tile<lanes> Tile;
  struct TempStorage {};
  __INLINE WarpScan(TempStorage &) {}
  template <class Op> static __INLINE void InclusiveScan(T x, T &result, Op op) {
    result = cooperative_groups::inclusive_scan(Tile(), x, op);
  }
  static __INLINE void InclusiveSum(T x, T &result) { InclusiveScan(x, result, Sum()); }
  static __INLINE void InclusiveSum(T x, T &result, T &total) {
    InclusiveSum(x, result);
    total = Tile::shfl(result, lanes - 1);
  }
  template <class... Total> static __INLINE void ExclusiveSum(T x, T &result, Total &...total) {
    InclusiveSum(x, result, total...);
    result = result - x;
  }
};

template <class T, int X, BlockScanAlgorithm = BLOCK_SCAN_RAKING, int Y = 1, int Z = 1>
struct BlockScan {
  static constexpr int warps = (X * Y * Z + 31) / 32;
  struct TempStorage { alignas(T) char bytes[warps * sizeof(T)]; };
  T *totals;
  __INLINE BlockScan(TempStorage &storage) : totals((T *)storage.bytes) {}
  template <class Op> __INLINE void InclusiveScan(T x, T &result, Op op, T &total) {
    WarpScan<T>::InclusiveScan(x, x, op);
    if (__rank() % 32 == 31 || __rank() == X * Y * Z - 1) totals[__rank() / 32] = x;
    __syncthreads();
    T before = totals[0];
#pragma unroll
    for (int warp = 1; warp < warps; warp++) {
      if (warp == __rank() / 32) x = op(before, x);
      before = op(before, totals[warp]);
    }
    result = x, total = before;
  }
  template <class Op> __INLINE void InclusiveScan(T x, T &result, Op op) {
    InclusiveScan(x, result, op, x);
  }
  __INLINE void InclusiveSum(T x, T &result, T &total) { InclusiveScan(x, result, Sum(), total); }
  __INLINE void ExclusiveSum(T x, T &result, T &total) {
    InclusiveSum(x, result, total);
    result = result - x;
  }
  template <int n> __INLINE void InclusiveSum(T (&items)[n], T (&results)[n], T &total) {
    T sum;
    ExclusiveSum(__fold(items, Sum()), sum, total);
#pragma unroll
    for (int i = 0; i < n; i++) results[i] = sum = sum + items[i];
  }
  template <int n> __INLINE void ExclusiveSum(T (&items)[n], T (&results)[n], T &total) {
    T sum;
    ExclusiveSum(__fold(items, Sum()), sum, total);
#pragma unroll
    for (int i = 0; i < n; i++) {
      T item = items[i];
      results[i] = sum;
      sum = sum + item;
    }
  }
  template <class In, class Out> __INLINE void InclusiveSum(In &&x, Out &result) {
    T total;
    InclusiveSum(x, result, total);
  }
  template <class In, class Out> __INLINE void ExclusiveSum(In &&x, Out &result) {
    T total;
    ExclusiveSum(x, result, total);
  }
};
}
