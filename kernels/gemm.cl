#ifndef TILE
#define TILE 16
#endif

// C = A * B for row-major A (M x K) and B (K x N).
__kernel void gemm_naive(__global const float *A, __global const float *B, __global float *C,
                         const int M, const int N, const int K)
{
    const int col = get_global_id(0);
    const int row = get_global_id(1);
    if (row >= M || col >= N) return;
    float acc = 0.0f;
    for (int k = 0; k < K; k++)
        acc += A[row * K + k] * B[k * N + col];
    C[row * N + col] = acc;
}

// C = A * B, staging square tiles of both operands in local memory.
__kernel __attribute__((reqd_work_group_size(TILE, TILE, 1)))
void gemm_tiled(__global const float *A, __global const float *B, __global float *C,
                const int M, const int N, const int K)
{
    __local float a_tile[TILE][TILE];
    __local float b_tile[TILE][TILE];
    const int col = get_global_id(0);
    const int row = get_global_id(1);
    const int tx = get_local_id(0);
    const int ty = get_local_id(1);
    float acc = 0.0f;
    for (int base = 0; base < K; base += TILE) {
        a_tile[ty][tx] = row < M && base + tx < K ? A[row * K + base + tx] : 0.0f;
        b_tile[ty][tx] = col < N && base + ty < K ? B[(base + ty) * N + col] : 0.0f;
        barrier(CLK_LOCAL_MEM_FENCE);
        for (int k = 0; k < TILE; k++)
            acc += a_tile[ty][k] * b_tile[k][tx];
        barrier(CLK_LOCAL_MEM_FENCE);
    }
    if (row < M && col < N)
        C[row * N + col] = acc;
}

// llmperf: tune TILE=4,8,16,32
