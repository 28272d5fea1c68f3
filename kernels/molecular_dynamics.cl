// llmperf: tune UNROLL=1,2,4
#ifndef UNROLL
#define UNROLL 1
#endif

// Lennard-Jones force and energy of each atom from its neighbour list, in a periodic box.
__kernel void lennard_jones(__global const float4 *positions, __global const int *neighbours,
                            __global float4 *forces, const float box, const float cutoff,
                            const int num_atoms, const int max_neighbours)
{
    int atom = get_global_id(0);
    if (atom >= num_atoms) return;
    float3 p = positions[atom].xyz;
    float3 force = (float3)(0.0f);
    float energy = 0.0f;
#pragma unroll UNROLL
    for (int k = 0; k < max_neighbours; k++) {
        float3 d = p - positions[neighbours[k * num_atoms + atom]].xyz;
        d -= box * rint(d / box);
        float r2 = dot(d, d);
        if (r2 > 1e-4f && r2 < cutoff * cutoff) {
            float inv2 = 1.0f / r2;
            float inv6 = inv2 * inv2 * inv2;
            force += d * (24.0f * inv2 * inv6 * (2.0f * inv6 - 1.0f));
            energy += 2.0f * inv6 * (inv6 - 1.0f);
        }
    }
    forces[atom] = (float4)(force, energy);
}

// llmperf: test-only
