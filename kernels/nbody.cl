// Softened pull of a body (position in xyz, mass in w) on the point p.
float3 attraction(float3 p, float4 body, float softening)
{
    float3 d = body.xyz - p;
    float inv = rsqrt(dot(d, d) + softening);
    return d * (body.w * inv * inv * inv);
}

// Gravitational acceleration of each target due to all source bodies.
__kernel void nbody_direct(__global const float4 *targets, __global const float4 *sources,
                           __global float4 *accel, const float softening, const int n,
                           const int num_sources)
{
    int i = get_global_id(0);
    if (i >= n) return;
    float3 p = targets[i].xyz;
    float3 a = (float3)(0.0f);
    for (int j = 0; j < num_sources; j++)
        a += attraction(p, sources[j], softening);
    accel[i] = (float4)(a, 0.0f);
}

// The same acceleration, with the sources cached in local memory a block at a time.
__kernel void nbody_tiled(__global const float4 *targets, __global const float4 *sources,
                          __global float4 *accel, __local float4 *cache, const float softening,
                          const int n, const int num_sources)
{
    int i = get_global_id(0);
    int lid = get_local_id(0);
    int block = get_local_size(0);
    float3 p = i < n ? targets[i].xyz : (float3)(0.0f);
    float3 a = (float3)(0.0f);
    for (int first = 0; first < num_sources; first += block) {
        int cached = min(block, num_sources - first);
        if (lid < cached)
            cache[lid] = sources[first + lid];
        barrier(CLK_LOCAL_MEM_FENCE);
        for (int j = 0; j < cached; j++)
            a += attraction(p, cache[j], softening);
        barrier(CLK_LOCAL_MEM_FENCE);
    }
    if (i < n)
        accel[i] = (float4)(a, 0.0f);
}

// llmperf: test-only
