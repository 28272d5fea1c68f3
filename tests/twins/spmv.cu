__global__ void spmv_csr(const int *row_offsets, const int *col_indices, const float *values,
                         const float *x, float *y, const int rows)
{
    int row = blockIdx.x * blockDim.x + threadIdx.x;
    if (row >= rows) return;
    float sum = 0.0f;
    for (int j = row_offsets[row]; j < row_offsets[row + 1]; j++)
        sum += values[j] * x[col_indices[j]];
    y[row] = sum;
}

__global__ void spmv_ell(const int *col_indices, const float *values, const float *x, float *y,
                         const int rows, const int entries_per_row)
{
    int row = blockIdx.x * blockDim.x + threadIdx.x;
    if (row >= rows) return;
    float sum = 0.0f;
    for (int e = 0; e < entries_per_row; e++) {
        int slot = e * rows + row;
        sum += values[slot] * __ldg(&x[col_indices[slot]]);
    }
    y[row] = sum;
}
