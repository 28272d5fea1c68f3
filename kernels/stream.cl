// Copies one array to another.
__kernel void copy(__global const float *src, __global float *dst, const int n)
{
    int i = get_global_id(0);
    if (i >= n) return;
    dst[i] = src[i];
}

// y = alpha * x + y.
__kernel void saxpy(const float alpha, __global const float *x, __global float *y, const int n)
{
    int i = get_global_id(0);
    if (i < n)
        y[i] = alpha * x[i] + y[i];
}

// a = b + scale * c, four elements per work-item.
__kernel void triad4(__global float4 *a, __global const float4 *b, __global const float4 *c,
                     const float scale, const uint count)
{
    size_t i = get_global_id(0);
    if (i >= count) return;
    a[i] = b[i] + scale * c[i];
}
