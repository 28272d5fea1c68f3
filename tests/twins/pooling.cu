__global__ void max_pool_2x2(const float *features, float *pooled, const int out_width,
                             const int out_height, const int channels)
{
    int ox = blockIdx.x * blockDim.x + threadIdx.x;
    int oy = blockIdx.y * blockDim.y + threadIdx.y;
    int ch = blockIdx.z * blockDim.z + threadIdx.z;
    if (ox >= out_width || oy >= out_height || ch >= channels) return;
    int in_width = 2 * out_width;
    int corner = 2 * (ch * out_height + oy) * in_width + 2 * ox;
    float upper = fmaxf(features[corner], features[corner + 1]);
    float lower = fmaxf(features[corner + in_width], features[corner + in_width + 1]);
    pooled[(ch * out_height + oy) * out_width + ox] = fmaxf(upper, lower);
}
