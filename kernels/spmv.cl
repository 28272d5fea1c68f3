// Sparse matrix-vector product in compressed sparse row format.
__kernel void spmv_csr(__global const int *row_offsets, __global const int *col_indices,
                       __global const float *values, __global const float *x, __global float *y,
                       const int rows)
{
    int row = get_global_id(0);
    if (row >= rows) return;
    float sum = 0.0f;
    for (int j = row_offsets[row]; j < row_offsets[row + 1]; j++)
        sum += values[j] * x[col_indices[j]];
    y[row] = sum;
}

// Sparse matrix-vector product in column-major ELLPACK format, padded with zeros.
__kernel void spmv_ell(__global const int *col_indices, __global const float *values,
                       __global const float *x, __global float *y, const int rows,
                       const int entries_per_row)
{
    int row = get_global_id(0);
    if (row >= rows) return;
    float sum = 0.0f;
    for (int e = 0; e < entries_per_row; e++) {
        int slot = e * rows + row;
        sum += values[slot] * x[col_indices[slot]];
    }
    y[row] = sum;
}
