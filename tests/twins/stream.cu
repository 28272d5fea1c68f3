__global__ void saxpy(const float alpha, const float *x, float *y, const int n)
{
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i < n)
        y[i] = alpha * x[i] + y[i];
}

__global__ void triad4(float4 *a, const float4 *__restrict__ b, const float4 *__restrict__ c,
                       const float scale, const unsigned int count)
{
    size_t i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i >= count) return;
    float4 p = b[i], q = c[i];
    a[i] = make_float4(p.x + scale * q.x, p.y + scale * q.y, p.z + scale * q.z, p.w + scale * q.w);
}
