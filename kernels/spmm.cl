// llmperf: tune VECTOR=2,4,8,16
#ifndef VECTOR
#define VECTOR 4
#endif
#define FEATURES 32
#define PASTE(a, b) a##b
#define WIDE(name, n) PASTE(name, n)
typedef WIDE(float, VECTOR) floatv;

// Sparse (CSR) times dense matrix: the neighbourhood sum of a graph convolution.
__kernel void spmm_csr(__global const int *row_offsets, __global const int *col_indices,
                       __global const float *values, __global const float *dense,
                       __global float *out, const int rows)
{
    int row = get_global_id(0);
    if (row >= rows) return;
    for (int f = 0; f < FEATURES; f += VECTOR) {
        floatv sum = (floatv)(0.0f);
        for (int j = row_offsets[row]; j < row_offsets[row + 1]; j++)
            sum += values[j] * WIDE(vload, VECTOR)(0, dense + col_indices[j] * FEATURES + f);
        WIDE(vstore, VECTOR)(sum, 0, out + row * FEATURES + f);
    }
}

// llmperf: test-only
