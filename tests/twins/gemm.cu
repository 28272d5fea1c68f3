#ifndef TILE
#define TILE 16
#endif

__global__ void gemm_naive(const float *A, const float *B, float *C, const int M, const int N,
                           const int K)
{
    const int col = blockIdx.x * blockDim.x + threadIdx.x;
    const int row = blockIdx.y * blockDim.y + threadIdx.y;
    if (row >= M || col >= N) return;
    float acc = 0.0f;
    for (int k = 0; k < K; k++)
        acc += A[row * K + k] * B[k * N + col];
    C[row * N + col] = acc;
}

// Launch with TILE x TILE threads a block.
__global__ void __launch_bounds__(TILE * TILE)
gemm_tiled(const float *A, const float *B, float *C, const int M, const int N, const int K)
{
    __shared__ float a_tile[TILE][TILE];
    __shared__ float b_tile[TILE][TILE];
    const int tx = threadIdx.x;
    const int ty = threadIdx.y;
    const int col = blockIdx.x * TILE + tx;
    const int row = blockIdx.y * TILE + ty;
    float acc = 0.0f;
    for (int base = 0; base < K; base += TILE) {
        a_tile[ty][tx] = row < M && base + tx < K ? A[row * K + base + tx] : 0.0f;
        b_tile[ty][tx] = col < N && base + ty < K ? B[(base + ty) * N + col] : 0.0f;
        __syncthreads();
#pragma unroll
        for (int k = 0; k < TILE; k++)
            acc += a_tile[ty][k] * b_tile[k][tx];
        __syncthreads();
    }
    if (row < M && col < N)
        C[row * N + col] = acc;
}
