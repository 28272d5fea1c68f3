// Launch with one float of shared memory a thread.
__global__ void reduce_sum(const float *input, float *partial, const unsigned int n)
{
    extern __shared__ float scratch[];
    unsigned int tid = threadIdx.x;
    unsigned int i = blockIdx.x * blockDim.x + tid;
    scratch[tid] = i < n ? input[i] : 0.0f;
    __syncthreads();
    for (unsigned int s = blockDim.x / 2; s > 0; s >>= 1) {
        if (tid < s)
            scratch[tid] += scratch[tid + s];
        __syncthreads();
    }
    if (tid == 0)
        partial[blockIdx.x] = scratch[0];
}
