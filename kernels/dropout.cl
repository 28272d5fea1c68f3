#include "random.h"

#ifndef KEEP
#define KEEP 0.9f
#endif

// Zeroes activations at random, rescales the rest and records which were kept.
__kernel void dropout(__global const float *activations, __global float *out, __global uchar *kept,
                      const uint seed, const uint n)
{
    uint i = get_global_id(0);
    if (i >= n) return;
    uint state = hash_uint(seed) + i;
    bool keep = random_uniform(&state) <= KEEP;
    kept[i] = keep;
    out[i] = keep ? activations[i] / KEEP : 0.0f;
}
