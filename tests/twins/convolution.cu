template <typename T>
__device__ T clamp_to(T value, T low, T high)
{
    return min(max(value, low), high);
}

__global__ void convolve_2d(const float *image, const float *mask, float *out, const int width,
                            const int height, const int radius)
{
    int x = blockIdx.x * blockDim.x + threadIdx.x;
    int y = blockIdx.y * blockDim.y + threadIdx.y;
    if (x >= width || y >= height) return;
    int side = 2 * radius + 1;
    float acc = 0.0f;
    for (int j = 0; j < side; j++) {
        int sy = clamp_to(y + j - radius, 0, height - 1);
        for (int i = 0; i < side; i++) {
            int sx = clamp_to(x + i - radius, 0, width - 1);
            acc += mask[j * side + i] * image[sy * width + sx];
        }
    }
    out[y * width + x] = acc;
}
