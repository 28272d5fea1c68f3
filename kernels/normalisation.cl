// Normalises each sample to zero mean and unit variance, then scales and shifts it.
__kernel void layer_norm(__global const float *x, __global const float *gamma,
                         __global const float *beta, __global float *y, const float epsilon,
                         const int batch, const int features)
{
    int b = get_global_id(0);
    if (b >= batch) return;
    __global const float *sample = x + b * features;
    float mean = 0.0f;
    for (int f = 0; f < features; f++)
        mean += sample[f];
    mean /= features;
    float variance = 0.0f;
    for (int f = 0; f < features; f++)
        variance += (sample[f] - mean) * (sample[f] - mean);
    float inv_std = rsqrt(variance / features + epsilon);
    for (int f = 0; f < features; f++)
        y[b * features + f] = (sample[f] - mean) * inv_std * gamma[f] + beta[f];
}

// Batch normalisation at inference time, with stored per-channel statistics.
__kernel void batch_norm(__global const float *x, __global const float *mean,
                         __global const float *variance, __global float *y, const float epsilon,
                         const int length, const int channels)
{
    int i = get_global_id(0);
    int c = get_global_id(1);
    if (i >= length || c >= channels) return;
    y[c * length + i] = (x[c * length + i] - mean[c]) / sqrt(variance[c] + epsilon);
}
