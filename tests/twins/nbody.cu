// Adds to `a` the softened pull of a body (position in xyz, mass in w) on the point p.
__device__ __forceinline__ void attract(float3 &a, float3 p, float4 body, float softening)
{
    float3 d = make_float3(body.x - p.x, body.y - p.y, body.z - p.z);
    float inv = rsqrtf(d.x * d.x + d.y * d.y + d.z * d.z + softening);
    float pull = body.w * inv * inv * inv;
    a.x += d.x * pull;
    a.y += d.y * pull;
    a.z += d.z * pull;
}

// Launch with one float4 of shared memory a thread.
__global__ void nbody_tiled(const float4 *targets, const float4 *sources, float4 *accel,
                            const float softening, const int n, const int num_sources)
{
    extern __shared__ float4 cache[];
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    int tid = threadIdx.x;
    int block = blockDim.x;
    float3 p = make_float3(0.0f, 0.0f, 0.0f);
    if (i < n) {
        float4 target = targets[i];
        p = make_float3(target.x, target.y, target.z);
    }
    float3 a = {0.0f, 0.0f, 0.0f};
    for (int first = 0; first < num_sources; first += block) {
        int cached = min(block, num_sources - first);
        if (tid < cached)
            cache[tid] = sources[first + tid];
        __syncthreads();
        for (int j = 0; j < cached; j++)
            attract(a, p, cache[j], softening);
        __syncthreads();
    }
    if (i < n)
        accel[i] = make_float4(a.x, a.y, a.z, 0.0f);
}
