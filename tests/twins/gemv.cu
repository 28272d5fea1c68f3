__global__ void gemv(const float *matrix, const float *x, float *y, const float alpha,
                     const float beta, const int rows, const int cols)
{
    int r = blockIdx.x * blockDim.x + threadIdx.x;
    if (r >= rows) return;
    float sum = 0.0f;
    for (int c = 0; c < cols; c++)
        sum += matrix[r * cols + c] * x[c];
    y[r] = alpha * sum + beta * y[r];
}
