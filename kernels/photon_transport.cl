// llmperf: tune USE_LOCAL=0,1
#ifndef USE_LOCAL
#define USE_LOCAL 1
#endif
#include "random.h"
#define LAYERS 64

// Follows photons that scatter through a slab, and tallies the weight absorbed at each depth.
__kernel void track_photons(__global uint *absorbed, const float thickness, const uint seed,
                            const int num_photons, const int max_collisions)
{
#if USE_LOCAL
    __local uint tally[LAYERS];
    for (int l = get_local_id(0); l < LAYERS; l += get_local_size(0))
        tally[l] = 0;
    barrier(CLK_LOCAL_MEM_FENCE);
#else
    __global uint *tally = absorbed;
#endif
    int photon = get_global_id(0);
    if (photon < num_photons) {
        uint state = hash_uint(photon) ^ seed;
        float z = 0.0f, direction = 1.0f, weight = 1.0f;
        for (int c = 0; c < max_collisions; c++) {
            z -= 0.1f * direction * log(random_uniform(&state));
            if (z < 0.0f || z >= thickness) break;
            uint layer = min((uint)(z / thickness * LAYERS), LAYERS - 1u);
            atomic_add(&tally[layer], (uint)(weight * 100.0f));
            weight *= 0.9f;
            if (weight < 0.05f) {
                if (random_uniform(&state) > 0.25f) break;
                weight *= 4.0f;
            }
            direction = 2.0f * random_uniform(&state) - 1.0f;
        }
    }
#if USE_LOCAL
    barrier(CLK_LOCAL_MEM_FENCE);
    for (int l = get_local_id(0); l < LAYERS; l += get_local_size(0))
        atomic_add(&absorbed[l], tally[l]);
#endif
}

// llmperf: test-only
