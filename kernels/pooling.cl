// 2 x 2 max pooling with stride 2 over channel-first feature maps.
__kernel void max_pool_2x2(__global const float *features, __global float *pooled,
                           const int out_width, const int out_height, const int channels)
{
    int ox = get_global_id(0);
    int oy = get_global_id(1);
    int ch = get_global_id(2);
    if (ox >= out_width || oy >= out_height || ch >= channels) return;
    int in_width = 2 * out_width;
    int corner = 2 * (ch * out_height + oy) * in_width + 2 * ox;
    float upper = fmax(features[corner], features[corner + 1]);
    float lower = fmax(features[corner + in_width], features[corner + in_width + 1]);
    pooled[(ch * out_height + oy) * out_width + ox] = fmax(upper, lower);
}

// Averages non-overlapping windows of a sequence.
__kernel void average_pool_1d(__global const float *features, __global float *pooled,
                              const int out_length, const int window)
{
    int o = get_global_id(0);
    if (o >= out_length) return;
    float total = 0.0f;
    for (int w = 0; w < window; w++)
        total += features[o * window + w];
    pooled[o] = total / window;
}
