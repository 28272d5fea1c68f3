// Atomic functions, as `atomicrmw` and `cmpxchg`. Their scope does not change the instruction.
#pragma once
#include "core.h"

#define __OPERAND typename __llmperf::given<T>::type
#define __ATOMIC(name, allowed, builtin) \
  template <class T, __IF(allowed)> __INLINE T name(T *p, __OPERAND x) { \
    return builtin(p, x, __ATOMIC_RELAXED); \
  }
// Programs write their own minimum and maximum for floats, which CUDA lacks.
#define __SCOPE(scope) \
  __ATOMIC(atomicAdd##scope, __is_arithmetic(T), __atomic_fetch_add) \
  __ATOMIC(atomicSub##scope, __is_integral(T), __atomic_fetch_sub) \
  __ATOMIC(atomicMin##scope, __is_integral(T), __atomic_fetch_min) \
  __ATOMIC(atomicMax##scope, __is_integral(T), __atomic_fetch_max) \
  __ATOMIC(atomicAnd##scope, __is_integral(T), __atomic_fetch_and) \
  __ATOMIC(atomicOr##scope, __is_integral(T), __atomic_fetch_or) \
  __ATOMIC(atomicXor##scope, __is_integral(T), __atomic_fetch_xor) \
  __ATOMIC(atomicExch##scope, __is_arithmetic(T), __llmperf::exchange) \
  __LAZY unsigned atomicInc##scope(unsigned *p, unsigned top) { \
    return __nvvm_atom_inc_gen_ui(p, top); \
  } \
  __LAZY unsigned atomicDec##scope(unsigned *p, unsigned top) { \
    return __nvvm_atom_dec_gen_ui(p, top); \
  } \
  template <class T, __IF(__is_integral(T))> \
  __INLINE T atomicCAS##scope(T *p, __OPERAND expected, __OPERAND x) { \
    __atomic_compare_exchange_n(p, &expected, x, false, __ATOMIC_RELAXED, __ATOMIC_RELAXED); \
    return expected; \
  }

namespace __llmperf {
template <class T> __INLINE T exchange(T *p, T x, int) {
  T old;
  __atomic_exchange(p, &x, &old, __ATOMIC_RELAXED);
  return old;
}
}
__SCOPE()
__SCOPE(_block)
__SCOPE(_system)
