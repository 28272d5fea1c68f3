// llmperf: tune UNROLL=1,3
#ifndef UNROLL
#define UNROLL 1
#endif
#define FACES 3
#define GRAVITY 9.81f

// Shallow-water flux through a face, for a state of depth and two discharges.
float3 face_flux(float3 u, float2 normal)
{
    float speed = dot(u.yz, normal) / u.x;
    return u * speed + (float3)(0.0f, 0.5f * GRAVITY * u.x * u.x * normal);
}

// One Rusanov step of the shallow-water equations on an unstructured mesh of triangles.
__kernel void shallow_water_step(__global const float4 *state, __global const int *neighbours,
                                 __global const float2 *normals, __global const float *areas,
                                 __global float4 *next, const float dt, const int num_cells)
{
    int cell = get_global_id(0);
    if (cell >= num_cells) return;
    float3 own = state[cell].xyz;
    float own_speed = length(own.yz) / own.x + sqrt(GRAVITY * own.x);
    float3 outflow = (float3)(0.0f);
#pragma unroll UNROLL
    for (int f = 0; f < FACES; f++) {
        float2 normal = normals[cell * FACES + f];
        float3 other = state[neighbours[cell * FACES + f]].xyz;
        float fastest = fmax(own_speed, length(other.yz) / other.x + sqrt(GRAVITY * other.x));
        outflow += face_flux(own, normal) + face_flux(other, normal)
                   - fastest * length(normal) * (other - own);
    }
    next[cell] = (float4)(own - 0.5f * dt / areas[cell] * outflow, 0.0f);
}
