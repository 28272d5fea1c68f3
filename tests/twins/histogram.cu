constexpr unsigned int BINS = 256;

__global__ void histogram_global(const unsigned char *data, unsigned int *counts,
                                 const unsigned int n)
{
    unsigned int i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i >= n) return;
    atomicAdd(&counts[data[i]], 1u);
}

__global__ void histogram_local(const unsigned char *data, unsigned int *counts,
                                const unsigned int n)
{
    __shared__ unsigned int bins[BINS];
    unsigned int i = blockIdx.x * blockDim.x + threadIdx.x;
    for (unsigned int b = threadIdx.x; b < BINS; b += blockDim.x)
        bins[b] = 0;
    __syncthreads();
    if (i < n)
        atomicAdd(&bins[data[i]], 1u);
    __syncthreads();
    for (unsigned int b = threadIdx.x; b < BINS; b += blockDim.x)
        if (bins[b] != 0)
            atomicAdd(&counts[b], bins[b]);
}
