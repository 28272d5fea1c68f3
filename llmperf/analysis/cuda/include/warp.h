// Shuffles and votes.
#pragma once
#include "core.h"

namespace __llmperf {
// Any value moves as 32-bit words.
template <class T, class Move> __INLINE T by_words(T value, Move move) {
  int words[(sizeof(T) + 3) / 4] = {};
  __builtin_memcpy(words, &value, sizeof(T));
#pragma unroll
  for (int &word : words) word = move(word);
  __builtin_memcpy(&value, words, sizeof(T));
  return value;
}
}

// The instruction's last operand holds the width of a segment and the lane that bounds it.
#define __SHUFFLE(name, mode, bound) \
  struct __llmperf_##mode { \
    unsigned mask; \
    int lane, limits; \
    __INLINE int operator()(int x) { \
      return __nvvm_shfl_sync_##mode##_i32(mask, x, lane, limits); \
    } \
  }; \
  template <class T> __INLINE T name##_sync(unsigned mask, T x, int lane, int width = 32) { \
    int limits = (32 - width) << 8 | bound; \
    if constexpr (__is_same(T, float)) \
      return __nvvm_shfl_sync_##mode##_f32(mask, x, lane, limits); \
    else return __llmperf::by_words(x, __llmperf_##mode{mask, lane, limits}); \
  } \
  template <class T> __INLINE T name(T x, int lane, int width = 32) { \
    return name##_sync(~0u, x, lane, width); \
  }
__SHUFFLE(__shfl, idx, 31)
__SHUFFLE(__shfl_up, up, 0)
__SHUFFLE(__shfl_down, down, 31)
__SHUFFLE(__shfl_xor, bfly, 31)

#define __VOTE(T, name) \
  __LAZY T __##name##_sync(unsigned mask, int vote) { \
    return __nvvm_vote_##name##_sync(mask, vote); \
  } \
  __LAZY T __##name(int vote) { return __nvvm_vote_##name##_sync(~0u, vote); }
__VOTE(unsigned, ballot) __VOTE(int, any) __VOTE(int, all) __VOTE(int, uni)
__LAZY unsigned __activemask() { return __nvvm_activemask(); }

template <class T> __INLINE unsigned __match_any_sync(unsigned mask, T x) {
  if constexpr (sizeof(T) == 8) return __nvvm_match_any_sync_i64(mask, __builtin_bit_cast(long, x));
  else if constexpr (sizeof(T) == 4)
    return __nvvm_match_any_sync_i32(mask, __builtin_bit_cast(int, x));
  else return __nvvm_match_any_sync_i32(mask, x);
}
template <class T> __INLINE unsigned __match_all_sync(unsigned mask, T x, int *same) {
  *same = __match_any_sync(mask, x) == mask;
  return *same ? mask : 0;
}

#define __REDUCE(T, name, op) \
  __LAZY T __reduce_##name##_sync(unsigned mask, T x) { return __nvvm_redux_sync_##op(x, mask); }
__REDUCE(int, add, add) __REDUCE(int, min, min) __REDUCE(int, max, max)
__REDUCE(unsigned, add, add) __REDUCE(unsigned, min, umin) __REDUCE(unsigned, max, umax)
__REDUCE(unsigned, and, and) __REDUCE(unsigned, or, or) __REDUCE(unsigned, xor, xor)
