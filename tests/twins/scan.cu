#ifndef BLOCK
#define BLOCK 128
#endif

// Launch with one float of shared memory a thread.
__global__ void scan_inclusive(const float *in, float *out, const int n)
{
    extern __shared__ float temp[];
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    int tid = threadIdx.x;
    int size = blockDim.x;
    temp[tid] = i < n ? in[i] : 0.0f;
    __syncthreads();
    for (int step = 1; step < size; step *= 2) {
        float before = tid >= step ? temp[tid - step] : 0.0f;
        __syncthreads();
        temp[tid] += before;
        __syncthreads();
    }
    if (i < n)
        out[i] = temp[tid];
}

// Launch with BLOCK threads a block.
__global__ void scan_exclusive(const unsigned *in, unsigned *out, unsigned *totals, const int n)
{
    __shared__ unsigned tree[BLOCK];
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    int tid = threadIdx.x;
    tree[tid] = i < n ? in[i] : 0;
    __syncthreads();
    for (int step = 1; step < BLOCK; step *= 2) {
        int right = (tid + 1) * 2 * step - 1;
        if (right < BLOCK)
            tree[right] += tree[right - step];
        __syncthreads();
    }
    if (tid == 0) {
        totals[blockIdx.x] = tree[BLOCK - 1];
        tree[BLOCK - 1] = 0;
    }
    __syncthreads();
    for (int step = BLOCK / 2; step > 0; step /= 2) {
        int right = (tid + 1) * 2 * step - 1;
        if (right < BLOCK) {
            unsigned left = tree[right - step];
            tree[right - step] = tree[right];
            tree[right] += left;
        }
        __syncthreads();
    }
    if (i < n)
        out[i] = tree[tid];
}
