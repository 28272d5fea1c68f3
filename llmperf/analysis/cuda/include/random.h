// cuRAND's device API. States have their real sizes and a draw has about its real cost, but the
// numbers are not cuRAND's, and seeding leaves out the skip to a subsequence.
#pragma once
#ifndef __CLANG_CUDA_RUNTIME_WRAPPER_H__
#include "math.h"
#include "vectors.h"
#endif

namespace __llmperf {
// Marsaglia's xorshift over the first five words, plus a counter.
template <int words> struct alignas(8) generator {
  unsigned word[words];
  __INLINE unsigned next() {
    unsigned mixed = word[0] ^ word[0] >> 2;
#pragma unroll
    for (int i = 0; i < 4; i++) word[i] = word[i + 1];
    word[4] ^= word[4] << 4 ^ mixed ^ mixed << 1;
    return word[4] + (word[5] += 0x9e3779b9);
  }
};
}

typedef struct curandStateXORWOW : __llmperf::generator<12> {}
  curandStateXORWOW_t, curandState_t, curandState;
typedef struct alignas(16) curandStatePhilox4_32_10 : __llmperf::generator<16> {}
  curandStatePhilox4_32_10_t;
typedef struct curandStateMRG32k3a : __llmperf::generator<12> {} curandStateMRG32k3a_t;

#define __DRAW(T, name) template <int n> __INLINE T name(__llmperf::generator<n> *state)
template <int n>
__INLINE void curand_init(unsigned long long seed, unsigned long long sequence,
                          unsigned long long offset, __llmperf::generator<n> *state) {
  unsigned mixed = (seed ^ seed >> 32) + sequence * 0x9e3779b9 + offset;
#pragma unroll
  for (int i = 0; i < n; i++)
    state->word[i] = i < 6 ? mixed = (mixed ^ mixed >> 15) * 69069 + 1 : 0;
}
template <int n> __INLINE void skipahead(unsigned long long k, __llmperf::generator<n> *state) {
  state->word[5] += k;
}
__DRAW(unsigned, curand) { return state->next(); }
__DRAW(float, curand_uniform) { return state->next() * 0x1p-32f + 0x1p-33f; }
__DRAW(double, curand_uniform_double) { return state->next() * 0x1p-32 + 0x1p-33; }
__DRAW(float2, curand_normal2) {
  float length = sqrtf(-2 * logf(curand_uniform(state))),
    angle = 6.2831853f * curand_uniform(state);
  return {length * __sinf(angle), length * __cosf(angle)};
}
__DRAW(double2, curand_normal2_double) {
  double length = sqrt(-2 * log(curand_uniform_double(state)));
  double turn = 2 * curand_uniform_double(state);
  return {length * sinpi(turn), length * cospi(turn)};
}
__DRAW(float, curand_normal) { return curand_normal2(state).x; }
__DRAW(double, curand_normal_double) { return curand_normal2_double(state).x; }
__DRAW(uint4, curand4) { return {curand(state), curand(state), curand(state), curand(state)}; }
__DRAW(float4, curand_uniform4) {
  return {curand_uniform(state), curand_uniform(state), curand_uniform(state),
    curand_uniform(state)};
}
__DRAW(double2, curand_uniform2_double) {
  return {curand_uniform_double(state), curand_uniform_double(state)};
}
__DRAW(float4, curand_normal4) {
  float2 a = curand_normal2(state), b = curand_normal2(state);
  return {a.x, a.y, b.x, b.y};
}
template <int n>
__INLINE float curand_log_normal(__llmperf::generator<n> *state, float mean, float sd) {
  return expf(mean + sd * curand_normal(state));
}
template <int n> __INLINE unsigned curand_poisson(__llmperf::generator<n> *state, double mean) {
  return mean + sqrt(mean) * curand_normal(state);
}
