__global__ void layer_norm(const float *x, const float *gamma, const float *beta, float *y,
                           const float epsilon, const int batch, const int features)
{
    int b = blockIdx.x * blockDim.x + threadIdx.x;
    if (b >= batch) return;
    const float *sample = x + b * features;
    float mean = 0.0f;
    for (int f = 0; f < features; f++)
        mean += sample[f];
    mean /= features;
    float variance = 0.0f;
    for (int f = 0; f < features; f++)
        variance += (sample[f] - mean) * (sample[f] - mean);
    float inv_std = rsqrtf(variance / features + epsilon);
    for (int f = 0; f < features; f++)
        y[b * features + f] = (sample[f] - mean) * inv_std * gamma[f] + beta[f];
}

__global__ void batch_norm(const float *x, const float *mean, const float *variance, float *y,
                           const float epsilon, const int length, const int channels)
{
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    int c = blockIdx.y * blockDim.y + threadIdx.y;
    if (i >= length || c >= channels) return;
    y[c * length + i] = (x[c * length + i] - mean[c]) / sqrtf(variance[c] + epsilon);
}
