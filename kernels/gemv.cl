// y = alpha * A * x + beta * y for a row-major matrix, one row per work-item.
__kernel void gemv(__global const float *matrix, __global const float *x, __global float *y,
                   const float alpha, const float beta, const int rows, const int cols)
{
    int r = get_global_id(0);
    if (r >= rows) return;
    float sum = 0.0f;
    for (int c = 0; c < cols; c++)
        sum += matrix[r * cols + c] * x[c];
    y[r] = alpha * sum + beta * y[r];
}

// y = transpose(A) * x for a row-major matrix, one column per work-item.
__kernel void gemv_transposed(__global const float *matrix, __global const float *x,
                              __global float *y, const int rows, const int cols)
{
    int c = get_global_id(0);
    if (c >= cols) return;
    float sum = 0.0f;
    for (int r = 0; r < rows; r++)
        sum = fma(matrix[r * cols + c], x[r], sum);
    y[c] = sum;
}
